import { createReadStream, existsSync, readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { type Config, ConfigError, messageOf, resolveConfig } from '@brood/shared';
import { readText } from './read-text.ts';
import { JsonError, parseStrictJson } from './strict-json.ts';

const DEFAULT_FILE = 'brood.json5';

export interface LoadedConfig {
  config: Config;
  /** The absolute path it was read from, if there was a file. */
  file?: string;
  /** The file was not given explicitly, but found in the current folder. */
  found?: boolean;
}

/** Reads the file asked for, else `brood.json5` in the current folder if it is there, else uses the defaults. */
export async function loadConfig(
  asked: string | undefined,
  { env = process.env, cwd = process.cwd() } = {},
): Promise<LoadedConfig> {
  const file = resolve(cwd, asked || DEFAULT_FILE);
  if (!asked && !existsSync(file)) return { config: resolveConfig({}, { env, baseDir: cwd }) };

  const raw = await read(file);
  try {
    const readFile = (path: string) => readFileSync(path, 'utf8');
    return { config: resolveConfig(raw, { env, baseDir: dirname(file), readFile }), file, found: !asked };
  } catch (error) {
    if (error instanceof ConfigError) error.message = `${file}: ${error.message}`;
    throw error;
  }
}

async function read(file: string): Promise<unknown> {
  try {
    return parseStrictJson(await readText(createReadStream(file)), 'json5');
  } catch (error) {
    if (error instanceof JsonError) throw new Error(error.in(file));
    throw new Error(`${file}: cannot read the configuration file: ${messageOf(error)}`);
  }
}
