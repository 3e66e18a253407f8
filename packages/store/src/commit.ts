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

/** The guards and writes of one commit, as they are put together. */
export class Commit {
  readonly guards: Guard[] = [];
  readonly conflicts: Conflict[] = [];
  readonly writes: Write[] = [];
  /** An agenda that it may give work to. */
  wakesAgenda: AgendaName | undefined;
  readonly #merged = new Map<string, Write>();
  readonly #sums = new Map<string, { key: string; field: string; by: number; max?: number }>();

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

  /** Adds to a hash's field. With `max`, the commit is refused if the field would pass it. */
  sum(key: string, field: string, by: number, max?: number): void {
    if (by === 0 && max === undefined) return;
    const earlier = this.#sums.get(`${field} ${key}`);
    this.#sums.set(`${field} ${key}`, { key, field, by: by + (earlier?.by ?? 0), max: max ?? earlier?.max });
  }

  /** Writes out the sums. Call it once, after the last of them. */
  closeSums(): void {
    for (const { key, field, by, max } of this.#sums.values()) {
      if (max !== undefined) this.guard('cap', ['max', max - by, 'HGET', key, field]);
      if (by !== 0) this.add('add', key, field, String(by));
    }
  }
}
