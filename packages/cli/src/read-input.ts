import { createReadStream } from 'node:fs';
import { readText } from '@brood/service/read-text';

/** A UTF-8 file's text, or for `-` that of standard input. */
export function readInput(file: string): Promise<string> {
  return readText(file === '-' ? process.stdin : createReadStream(file)).catch(({ message }) => {
    throw new Error(`cannot read ${nameOf(file)}: ${message}`);
  });
}

export const nameOf = (file: string): string => (file === '-' ? 'standard input' : file);

/** A message as given on the command line, where `-` stands for standard input. */
export const messageFrom = async (argument: string): Promise<string> => (argument === '-' ? readInput('-') : argument);
