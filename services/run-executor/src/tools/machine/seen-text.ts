// What a turn's model knows of each file, so that `write` does not drop lines that it has never seen.
import { posix } from 'node:path';
import type { Machine } from '@brood/machines';
import { LRUCache } from 'lru-cache';

/** More than fits in most context windows. Most of it is shared with the transcript's tool results. */
const MAX_SEEN_CHARS = 1_000_000;

/** A machine lasts one turn. */
const byMachine = new WeakMap<Machine, LRUCache<string, string[]>>();

/** The pieces of a file, as shown, that this turn has read or written. Undefined if it has done neither. */
export const seenText = (machine: Machine, path: string): string[] | undefined =>
  byMachine.get(machine)?.get(posix.normalize(path));

export function noteSeen(machine: Machine, path: string, text: string): void {
  let files = byMachine.get(machine);
  if (!files) {
    const sizeCalculation = (pieces: string[]) => pieces.reduce((chars, { length }) => chars + length, 1);
    files = new LRUCache({ maxSize: MAX_SEEN_CHARS, sizeCalculation });
    byMachine.set(machine, files);
  }
  const others = seenText(machine, path)?.filter((piece) => piece !== text) ?? [];
  files.set(posix.normalize(path), [...others, text]);
}

/** The number of the first line of `text` that is in none of `known`, if there is one. Blank lines do not count. */
export function firstUnknownLine(text: string, known: string[]): number | undefined {
  const lines = new Set(known.flatMap((piece) => piece.split(/\r?\n/)));
  return text.split(/\r?\n/).findIndex((line) => line.trim() !== '' && !lines.has(line)) + 1 || undefined;
}
