import { type Command, InvalidArgumentError, Option } from 'commander';
import { DEFAULT_PORT } from '../services.ts';

/** Describes an argument that names a run. */
export const RUN = 'a run id or its first characters, a session key, or "last"';

export const dataOption = () => new Option('--data <dir>', 'the data folder (default: ~/.brood)').env('BROOD_DATA_DIR');

export const configOption = () =>
  new Option('--config <file>', 'the configuration (default: ./brood.json5, if any)').env('BROOD_CONFIG');

export const redisOption = () =>
  new Option('--redis <url>', 'your own Redis (default: a private one)').env('REDIS_URL');

export const databaseOption = () =>
  new Option('--database <url>', 'PostgreSQL, for history (default: SQLite in the data folder)').env(
    'BROOD_DATABASE_URL',
  );

export const portOption = () =>
  new Option('--port <n>', 'the HTTP port').env('BROOD_PORT').default(DEFAULT_PORT).argParser(parsePort);

function parsePort(text: string): number {
  if (text === '') return DEFAULT_PORT;
  if (!/^\d+$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError('Use a number from 0 to 65535.');
  return Number(text);
}

export const urlOption = () => new Option('--url <url>', "Brood's address, used with BROOD_TOKEN").env('BROOD_URL');

export const jsonOption = () => new Option('--json', 'print JSON');

/** For a command that talks to a running Brood. */
export const withClientOptions = (command: Command): Command =>
  command
    .optionsGroup('Connection and output:')
    .addOption(urlOption())
    .addOption(dataOption())
    .addOption(jsonOption())
    .optionsGroup('Options:');

export const examples = (...lines: string[]): ['after', string] => [
  'after',
  `\nExamples:\n${lines.map((line) => `  $ ${line}`).join('\n')}`,
];

export function wholeNumber(least: number): (text: string) => number {
  return (text) => {
    if (/^\d{1,15}$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`Use a whole number, ${least} or more.`);
  };
}

export function dollars(text: string): number {
  if (/^\d*\.?\d+$/.test(text) && Number(text) > 0) return Number(text);
  throw new InvalidArgumentError('Use an amount above zero, such as 0.50.');
}

/** For an option that may be repeated, or hold several values with commas between. */
export const list = (text: string, earlier: string[] = []): string[] => [...earlier, ...text.split(/\s*,\s*/)];
