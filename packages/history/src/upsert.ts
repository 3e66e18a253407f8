import { type Insertable, sql } from 'kysely';
import type { Db, Tables } from './schema.ts';

/** Keeps a statement below SQLite's limit of 32,766 parameters. */
export const ROWS_PER_STATEMENT = 500;

export function* chunksOf<T>(items: T[]): Generator<T[]> {
  for (let from = 0; from < items.length; from += ROWS_PER_STATEMENT)
    yield items.slice(from, from + ROWS_PER_STATEMENT);
}

/** Inserts rows, or replaces those that have the same `key`. */
export async function upsert<Table extends keyof Tables>(
  db: Db,
  table: Table,
  key: (keyof Tables[Table] & string)[],
  rows: Insertable<Tables[Table]>[],
): Promise<void> {
  const updates = Object.keys(rows[0] ?? {})
    .filter((name) => !(key as string[]).includes(name))
    .map((name) => [name, sql.ref(`excluded.${name}`)]);
  for (const chunk of chunksOf(rows)) {
    await db
      .insertInto(table)
      .values(chunk)
      .onConflict((conflict) =>
        updates.length > 0 ? conflict.columns(key).doUpdateSet(Object.fromEntries(updates)) : conflict.doNothing(),
      )
      .execute();
  }
}

/** A transaction that no other writer overlaps: an update keeps the one row of `meta` locked. */
export function exclusively<T>(writer: Db, work: (db: Db) => Promise<T>): Promise<T> {
  return writer.transaction().execute(async (db) => {
    await sql`update meta set epoch = epoch`.execute(db);
    return work(db);
  });
}
