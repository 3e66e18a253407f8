import type { AgendaName } from './keys.ts';
import type { Guard, Write } from './writer.ts';

/**
 * Why a commit was refused.
 * - `claim`: the work is someone else's now.
 * - `record`, `mail`, `answered`: what it was decided on has changed.
 * - `cap`: it would pass a cap or a budget.
 * - `watched`: it left out events that someone wants.
 */
export type Conflict = 'claim' | 'record' | 'mail' | 'answered' | 'cap' | 'watched';

/** Lua cannot pass on more than about 8,000 arguments. */
const MAX_WORDS = 2000;

interface Sum {
  field: string;
  by: number;
  max: number | undefined;
}

/** The guards and writes of one commit, as they are put together. */
export class Commit {
  readonly guards: Guard[] = [];
  readonly conflicts: Conflict[] = [];
  readonly writes: Write[] = [];
  /** An agenda that it may give work to. */
  readies: AgendaName | undefined;
  readonly #merged = new Map<string, Write>();
  readonly #sums = new Map<string, Sum[]>();

  guard(conflict: Conflict, guard: Guard): void {
    this.guards.push(guard);
    this.conflicts.push(conflict);
  }

  write(...write: Write): void {
    this.writes.push(write);
  }

  /** A write that may share one command with the last of its kind on the same key. */
  add(command: string, key: string, ...words: string[]): void {
    const earlier = this.#merged.get(key);
    if (earlier?.[0] === command && earlier.length < MAX_WORDS) {
      earlier.push(...words);
    } else {
      const write: Write = [command, key, ...words];
      this.#merged.set(key, write);
      this.writes.push(write);
    }
  }

  /** Writes `head` and `word`. If the write before began with the same head, it takes the word instead. */
  extend(head: Write, word: string): void {
    const last = this.writes.at(-1);
    if (last && last.length < MAX_WORDS && head.every((part, place) => part === last[place])) last.push(word);
    else this.writes.push([...head, word]);
  }

  /** Adds to a hash's field. With `max`, the commit is refused if the field would pass it. */
  sum(key: string, field: string, by: number, max?: number): void {
    if (by === 0 && max === undefined) return;
    let fields = this.#sums.get(key);
    if (!fields) {
      fields = [];
      this.#sums.set(key, fields);
    }
    const earlier = fields.find((sum) => sum.field === field);
    if (earlier) {
      earlier.by += by;
      earlier.max = max ?? earlier.max;
    } else fields.push({ field, by, max });
  }

  /** Writes out the sums. Call it once, after the last of them. */
  closeSums(): void {
    for (const [key, fields] of this.#sums) {
      for (const { field, by, max } of fields) {
        if (max !== undefined) this.guard('cap', ['max', max - by, 'HGET', key, field]);
        if (by !== 0) this.add('add', key, field, String(by));
      }
    }
  }
}
