// Reads the kernel's files about processes, any of which may have ended a moment ago.
import { readdirSync, readFileSync } from 'node:fs';

export function readOrEmpty(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return '';
  }
}

/** The number on the line that begins with `key`, or 0. */
export const field = (text: string, key: string): number =>
  Number(new RegExp(`^${key}:?\\s+(\\d+)`, 'm').exec(text)?.[1] ?? 0);

function threadsOf(pid: number): string[] {
  try {
    return readdirSync(`/proc/${pid}/task`);
  } catch {
    return [];
  }
}

/** Read no further than the caller iterates. */
export function* descendantsOf(root: number): Generator<number> {
  const parents = [root];
  for (const parent of parents) {
    for (const thread of threadsOf(parent)) {
      for (const child of readOrEmpty(`/proc/${parent}/task/${thread}/children`).match(/\d+/g) ?? []) {
        parents.push(Number(child));
        yield Number(child);
      }
    }
  }
}
