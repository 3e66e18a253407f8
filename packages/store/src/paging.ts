// Pages of a list whose records are partly in Redis and partly in the history database.
import type { ListPosition } from '@brood/shared';
import { idOfIndexEntry, indexEntry, timeOfIndexEntry } from './keys.ts';
import type { Read } from './reader.ts';

/** A filter that matches little ends its page here, with a cursor to go on from. */
const MAX_SCANNED = 2000;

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
  load(id: string): Promise<T | undefined>;
  createdAt(item: T): number;
}

/** Redis is read first. A record is written to the database before it leaves Redis, so it is found in one or in both. */
async function entriesBefore<T>(read: Read, source: ListSource<T>, cursor: string | undefined, limit: number) {
  const entries = await read<string[]>(
    'ZREVRANGEBYLEX',
    source.index,
    cursor ? `(${cursor}` : '+',
    '-',
    'LIMIT',
    0,
    limit,
  );
  const before = cursor ? { createdAt: timeOfIndexEntry(cursor), id: idOfIndexEntry(cursor) } : undefined;
  for (const { createdAt, id } of (await source.moved({ before, limit })) ?? [])
    entries.push(indexEntry(createdAt, id));
  if (source.extra && !(cursor && cursor <= source.extra)) entries.push(source.extra);
  return [...new Set(entries)].sort().reverse().slice(0, limit);
}

/** Newest first. The cursor is the last entry that was looked at, so it holds wherever the records move. */
export async function readPage<T extends object>(
  read: Read,
  source: ListSource<T>,
  query: PageQuery<T>,
): Promise<Page<T>> {
  const items: T[] = [];
  let cursor = query.cursor && Buffer.from(query.cursor, 'base64url').toString();
  const more = () => ({ items, nextCursor: Buffer.from(cursor ?? '').toString('base64url') });
  for (let scanned = 0, size = query.limit + 1; scanned < MAX_SCANNED; scanned += size, size *= 2) {
    const entries = await entriesBefore(read, source, cursor, size);
    const loaded = await Promise.all(entries.map((entry) => source.load(idOfIndexEntry(entry))));
    for (const [place, item] of loaded.entries()) {
      if (items.length === query.limit) return more();
      cursor = entries[place] as string;
      // The entry may be that of a deleted session whose key has been used again.
      if (item && source.createdAt(item) === timeOfIndexEntry(cursor) && query.matches(item)) items.push(item);
    }
    if (entries.length < size) return { items };
  }
  return more();
}
