import { coalesce, type Pending } from '@brood/shared';
import { indexable } from './rows.ts';

const MAX_IDS_PER_QUERY = 500;

/** A lookup by id. Those made in one turn of the event loop share a query. */
export function batchedLookup<Row extends { id: string }>(
  select: (ids: string[]) => Promise<Row[]>,
): (id: string) => Promise<Row | undefined> {
  const enqueue = coalesce<Pending<Row | undefined> & { id: string }>(async (lookups) => {
    try {
      const rows = new Map((await select(lookups.map(({ id }) => id))).map((row) => [row.id, row]));
      for (const { id, resolve } of lookups) resolve(rows.get(id));
    } catch (error) {
      for (const { reject } of lookups) reject(error);
    }
  }, MAX_IDS_PER_QUERY);
  return (id) => new Promise((resolve, reject) => enqueue({ id: indexable(id), resolve, reject }));
}
