import { readFile } from 'node:fs/promises';

/** The secret in the file that an environment variable names, if it is set. */
export async function readNamedFile(variable: string, env: NodeJS.ProcessEnv): Promise<string | undefined> {
  const file = env[variable];
  if (!file) return undefined;
  const content = await readFile(file, 'utf8').catch(({ message }) => {
    throw new Error(`cannot read ${variable}: ${message}`);
  });
  if (!content.trim()) throw new Error(`${variable} names an empty file, ${file}`);
  return content.trim();
}

export const databaseUrlOf = async (asked: string | undefined, env = process.env): Promise<string | undefined> =>
  asked || readNamedFile('BROOD_DATABASE_URL_FILE', env);
