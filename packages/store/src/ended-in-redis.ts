// The runs that have ended and are still in Redis. They are usually few, but a big tree, stuck deliveries or a database
// that is down can keep many. No index orders them by their end, since every run would pay for that.
import type { Ended } from '@brood/shared';
import { globalKeys, idOfIndexEntry, treeKeys } from './keys.ts';
import { type Read, readJson } from './reader.ts';

/** Reading this many entries again takes Redis well under a millisecond. */
const SLICE_SIZE = 1000;
const INDEXES = [globalKeys.runs('all'), globalKeys.runs('unfinished')];

export interface Ending extends Pick<Ended, 'status' | 'endedAt'> {
  id: string;
}

/** Neighbouring entries of the index of all runs, from `first` until the next slice's, as they were last read. */
interface Slice {
  first: string;
  /** How many of them each of `INDEXES` had. */
  sizes: number[];
  endings: Ending[];
}

const UNREAD: Slice = { first: '', sizes: [], endings: [] };

export class EndedInRedis {
  readonly #read: Read;
  readonly #sliceSize: number;
  #slices: Slice[] = [];

  constructor(read: Read, sliceSize = SLICE_SIZE) {
    this.#read = read;
    this.#sliceSize = sliceSize;
  }

  /** Those that ended at `time` or later. Only the slices that have changed since the last call are read. */
  async since(time: number): Promise<Ending[]> {
    const before = this.#slices.length > 0 ? this.#slices : [UNREAD];
    const updated = before.map((slice, at) => {
      const next = before[at + 1];
      return this.#update(slice, at === 0 ? '-' : `[${slice.first}`, next ? `(${next.first}` : '+');
    });
    this.#slices = (await Promise.all(updated)).flat();
    return this.#slices.flatMap(({ endings }) => endings.filter(({ endedAt }) => endedAt >= time));
  }

  async #update(slice: Slice, min: string, max: string): Promise<Slice[]> {
    // A run that ends or leaves changes a size. New runs could make up for that, but they join the last slice.
    if (max !== '+') {
      const sizes = await Promise.all(INDEXES.map((index) => this.#read<number>('ZLEXCOUNT', index, min, max)));
      if (sizes.every((size, at) => size === slice.sizes[at])) return [slice];
    }
    const [all = [], open] = await Promise.all(
      INDEXES.map((index) => this.#read<string[]>('ZRANGE', index, min, max, 'BYLEX')),
    );
    const unfinished = new Set(open);
    const known = new Map(slice.endings.map((ending) => [ending.id, ending]));
    const slices: Slice[] = [];
    for (let at = 0; at < all.length; at += this.#sliceSize) {
      const entries = all.slice(at, at + this.#sliceSize);
      const ids = entries.filter((entry) => !unfinished.has(entry)).map(idOfIndexEntry);
      const endings = await Promise.all(ids.map((id) => known.get(id) ?? this.#readEnding(id)));
      slices.push({
        first: entries[0] ?? '',
        sizes: [entries.length, entries.length - ids.length],
        endings: endings.filter((ending) => ending !== undefined),
      });
    }
    return slices;
  }

  async #readEnding(id: string): Promise<Ending | undefined> {
    const state = await readJson<Ended>(this.#read, 'HGET', treeKeys.run(id), 'state');
    return state && { id, status: state.status, endedAt: state.endedAt };
  }
}
