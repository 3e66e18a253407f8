// Pages of a list whose records are partly in Redis and partly in the history database.
import { invalid, type ListPosition, refuse } from '@brood/shared';
import { idOfIndexEntry, indexEntry, timeOfIndexEntry } from './keys.ts';
import type { Read } from './reader.ts';

/** A filter that matches little ends its page here, with a cursor to go on from. */
const MAX_SCANNED = 2000;

/** A count stops here, since it may have to read each record. */
const MAX_COUNTED = 10_000;

export interface PageQuery<T> {
  limit: number;
  cursor?: string;
  matches(item: T): boolean;
}

export interface Page<T> {
  items: T[];
  nextCursor?: string;
}

export interface ListSource<T> {
  index: string;
  /** An entry that belongs in the index, and is not stored there. */
  extra?: string;
  /** Those in the database, newest first. */
  moved(bounds: { before?: ListPosition; limit: number }): Promise<ListPosition[] | undefined>;
  /** The list holds only what was created at `since` or later, and before `until`. */
  since?: number;
  until?: number;
  /** `isFromDatabase`: `moved` gave it. */
  load(id: string, isFromDatabase: boolean): Promise<T | undefined>;
  /** The time by which the list is sorted. */
  timeOf(item: T): number;
}

/** Redis is read first. A record is written to the database before it leaves Redis, so it is found in one or in both. */
async function entriesBefore<T>(read: Read, source: ListSource<T>, cursor: string | undefined, limit: number) {
  const entries = await read<string[]>(
    'ZREVRANGEBYLEX',
    source.index,
    cursor ? `(${cursor}` : '+',
    source.since ? `[${indexEntry(source.since, '')}` : '-',
    'LIMIT',
    0,
    limit,
  );
  const before = cursor ? { createdAt: timeOfIndexEntry(cursor), id: idOfIndexEntry(cursor) } : undefined;
  const moved = new Set((await source.moved({ before, limit }))?.map(({ createdAt, id }) => indexEntry(createdAt, id)));
  if (source.extra && !(cursor && cursor <= source.extra)) entries.push(source.extra);
  return { entries: [...new Set([...entries, ...moved])].sort().reverse().slice(0, limit), moved };
}

/** Newest first. The cursor is the last entry that was looked at, so it holds wherever the records move. */
export async function readPage<T extends object>(
  read: Read,
  source: ListSource<T>,
  query: PageQuery<T>,
): Promise<Page<T>> {
  const items: T[] = [];
  let cursor = query.cursor && Buffer.from(query.cursor, 'base64url').toString();
  if (cursor && !/^[\da-z]{9}/.test(cursor))
    refuse(invalid('invalid_request', 'cursor: must be the nextCursor of a page.'));
  const end = source.until === undefined ? undefined : indexEntry(source.until, '');
  if (end && !(cursor && cursor < end)) cursor = end;
  const more = () => ({ items, nextCursor: Buffer.from(cursor ?? '').toString('base64url') });
  for (let scanned = 0, size = query.limit + 1; scanned < MAX_SCANNED; scanned += size, size *= 2) {
    const { entries, moved } = await entriesBefore(read, source, cursor, size);
    const loaded = await Promise.all(entries.map((entry) => source.load(idOfIndexEntry(entry), moved.has(entry))));
    for (const [place, item] of loaded.entries()) {
      if (items.length === query.limit) return more();
      cursor = entries[place] as string;
      // The entry may be that of a deleted session whose key has been used again, or of a session's earlier use.
      if (item && source.timeOf(item) === timeOfIndexEntry(cursor) && query.matches(item)) items.push(item);
    }
    if (entries.length < size) return { items };
  }
  return more();
}

/** How many items a list has. One is not read if `isSure` that it matches. */
export async function countList<T>(
  read: Read,
  source: ListSource<T>,
  { matches, isSure }: Pick<PageQuery<T>, 'matches'> & { isSure(isFromDatabase: boolean): boolean },
): Promise<{ count: number; exact: boolean }> {
  const end = source.until === undefined ? undefined : indexEntry(source.until, '');
  const { entries, moved } = await entriesBefore(read, source, end, MAX_COUNTED + 1);
  const isMatch = async (entry: string) => {
    if (isSure(moved.has(entry))) return true;
    const item = await source.load(idOfIndexEntry(entry), moved.has(entry));
    return item !== undefined && matches(item);
  };
  const found = await Promise.all(entries.slice(0, MAX_COUNTED).map(isMatch));
  return { count: found.filter(Boolean).length, exact: entries.length <= MAX_COUNTED };
}
