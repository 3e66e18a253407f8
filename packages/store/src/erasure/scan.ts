import type { Read } from '../reader.ts';

/** A hint for how many members one step of a scan looks at. */
const SCAN_COUNT = 200;
/** Most keys do not match, and cost little. */
const KEY_SCAN_COUNT = 2000;

async function* pages(read: Read, command: string[], options: (string | number)[]): AsyncGenerator<string[]> {
  let cursor = '0';
  do {
    const [next, words] = await read<[string, string[]]>(...command, cursor, ...options);
    cursor = next;
    if (words.length > 0) yield words;
  } while (cursor !== '0');
}

/** Pages of the keys that start with a prefix of ours. One that exists throughout comes at least once. */
export const scanKeys = (read: Read, prefix: string) =>
  pages(read, ['SCAN'], ['MATCH', `${prefix}*`, 'COUNT', KEY_SCAN_COUNT]);

export const scanSet = (read: Read, key: string) => pages(read, ['SSCAN', key], ['COUNT', SCAN_COUNT]);

export async function* scanSortedSet(read: Read, key: string): AsyncGenerator<string[]> {
  for await (const words of pages(read, ['ZSCAN', key], ['COUNT', SCAN_COUNT]))
    yield words.filter((_, at) => at % 2 === 0);
}
