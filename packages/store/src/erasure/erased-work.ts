// Finds the work that an erasure covers, a page at a time. Work moves only from the first source of a list to the next,
// so none is missed, and some may come twice.
import type { HistoryReader } from '@brood/history';
import type { ListPosition } from '@brood/shared';
import type { History } from '../history.ts';
import { globalKeys, idOfIndexEntry, treeKeys } from '../keys.ts';
import type { Read } from '../reader.ts';
import { scanSortedSet } from './scan.ts';

const PAGE = 200;

type Pages = AsyncGenerator<string[]>;

export class ErasedWork {
  readonly #read: Read;
  readonly #history: History;

  constructor(read: Read, history: History) {
    this.#read = read;
    this.#history = history;
  }

  async *runsOfSession(sessionKey: string): Pages {
    yield* this.#indexed(treeKeys.runsOfSession(sessionKey));
    yield* this.#moved<ListPosition>((reader, before) => reader.runs({ sessionKey }, { before, limit: PAGE }));
  }

  /** The unfinished ones come first. */
  async *runsControlledBy(sessionKey: string): Pages {
    yield* scanSortedSet(this.#read, treeKeys.active(sessionKey));
    yield* scanSortedSet(this.#read, treeKeys.ended(sessionKey));
    yield* this.#moved<{ id: string; endedAt: number }>((reader, after) => reader.controlledAfter(sessionKey, after));
  }

  /** It also gives every other principal's runs that are in Redis, where not every principal has an index. */
  async *runsOfPrincipal(principalId: string): Pages {
    yield* this.#indexed(globalKeys.runs('all'));
    yield* this.#moved<ListPosition>((reader, before) => reader.runs({ principalId }, { before, limit: PAGE }));
  }

  /** It also gives every other principal's sessions that are in Redis. */
  async *sessionsOfPrincipal(principalId: string): Pages {
    yield* this.#indexed(globalKeys.sessions('all'));
    yield* this.#moved<ListPosition>((reader, before) => reader.sessions({ principalId }, { before, limit: PAGE }));
  }

  /** Every principal's sessions that were made in this time, and perhaps others. */
  async *sessionsMadeBetween(from: number, to: number): Pages {
    yield* this.#indexed(globalKeys.sessions('all'));
    yield* this.#moved<ListPosition>(async (reader, before = { createdAt: to, id: '' }) =>
      (await reader.sessions({}, { before, limit: PAGE })).filter(({ createdAt }) => createdAt >= from),
    );
  }

  schedules(): Pages {
    return this.#indexed(globalKeys.schedules('all'));
  }

  async *#indexed(index: string): Pages {
    for await (const entries of scanSortedSet(this.#read, index)) yield entries.map(idOfIndexEntry);
  }

  async *#moved<Row extends { id: string }>(pageAfter: (reader: HistoryReader, last?: Row) => Promise<Row[]>): Pages {
    for (let last: Row | undefined; ; ) {
      const rows: Row[] = (await this.#history.read((reader) => pageAfter(reader, last))) ?? [];
      if (rows.length === 0) return;
      yield rows.map(({ id }) => id);
      last = rows.at(-1);
    }
  }
}
