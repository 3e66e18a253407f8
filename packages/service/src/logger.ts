import { REDACTED, withoutSecrets } from '@brood/shared';
import pino, { type DestinationStream, type Logger } from 'pino';

export type { Logger };

const LEVELS = [...Object.keys(pino.levels.values), 'silent'];
const SECRET_FIELDS = ['apiKey', 'authorization', 'password', 'secret', 'token'];
const URL_PASSWORD = /(:\/\/[^\s"\\/:@]*:)[^\s"\\/]+@/g;

interface LoggerOptions {
  name: string;
  /** Values to hide wherever they appear, as in a provider's error text. Later additions count too. */
  secrets?: Iterable<string>;
  level?: string;
  destination?: DestinationStream;
}

/** JSON lines on stderr, which leaves stdout to a command's answer. */
export function createLogger({ name, secrets = [], level, destination }: LoggerOptions): Logger {
  level ||= process.env.BROOD_LOG_LEVEL || 'info';
  if (!LEVELS.includes(level)) throw new Error(`BROOD_LOG_LEVEL is "${level}": use one of ${LEVELS.join(', ')}`);

  const streamWrite = (line: string) => withoutSecrets(line, secrets).replace(URL_PASSWORD, `$1${REDACTED}@`);
  // ioredis attaches the failed command to its errors, and that may be AUTH.
  const paths = [...SECRET_FIELDS.flatMap((key) => [key, `*.${key}`]), '*.headers.authorization', 'err.command.args'];
  return pino(
    { name, level, redact: { paths, censor: REDACTED }, hooks: { streamWrite } },
    destination ?? pino.destination({ fd: 2, sync: true }),
  );
}
