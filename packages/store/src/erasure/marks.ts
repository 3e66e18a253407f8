import { type ErasureMark, inChunks } from '@brood/shared';
import type { StoreContext } from '../context.ts';
import { erasureKeys } from './keys.ts';
import { scanSortedSet } from './scan.ts';

/** Lua cannot pass on more than about 8,000 arguments. */
const NAMES_PER_READ = 2000;

/** What one erasure, or one sweep's erasures, have erased. */
export class Marks {
  readonly #context: StoreContext;
  readonly #key: string;

  constructor(context: StoreContext, id: string) {
    this.#context = context;
    this.#key = erasureKeys.marks(id);
  }

  /** Whether something that was made `at` this time and belongs to any of these names is erased. */
  async cover(candidates: unknown[], at = this.#context.fleet.now()): Promise<boolean> {
    const names = candidates.filter((name) => typeof name === 'string').map((name) => name.toWellFormed());
    for (const some of inChunks(names, NAMES_PER_READ)) {
      const times = await this.#context.read<(string | null)[]>('ZMSCORE', this.#key, ...some);
      if (times.some((upTo) => upTo !== null && Number(upTo) >= at)) return true;
    }
    return false;
  }

  /** Whether a text has the id of an erased run or schedule, or the key of an erased session. */
  areMentionedIn(text: string, at?: number): Promise<boolean> {
    return this.cover([...new Set(text.match(/[0-9a-f-]{36}/g)), ...new Set(text.match(/agent:[^"\\\s]+/g))], at);
  }

  async add(marks: ErasureMark[]): Promise<void> {
    if (marks.length > 0) await this.#context.writer.write(...marks.map((mark) => markWrite(this.#key, mark)));
  }

  /** Pages of the names that were marked with one of `erasureMarks`. */
  async *named(markOf: (name: string) => string): AsyncGenerator<string[]> {
    const prefix = markOf('');
    for await (const page of scanSortedSet(this.#context.read, this.#key)) {
      const names = page.filter((mark) => mark.startsWith(prefix)).map((mark) => mark.slice(prefix.length));
      if (names.length > 0) yield names;
    }
  }
}

export const markWrite = (key: string, [name, upTo]: ErasureMark): [string, ...string[]] => [
  'ZADD',
  key,
  'GT',
  String(Math.ceil(upTo)),
  name.toWellFormed(),
];
