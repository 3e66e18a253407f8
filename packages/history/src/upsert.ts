import { inChunks } from '@brood/shared';
import { type Insertable, sql } from 'kysely';
import type { Db, Engine, Tables } from './schema.ts';

/** Keeps a statement below SQLite's limit of 32,766 parameters. */
export const ROWS_PER_STATEMENT = 500;

export const chunksOf = <T>(items: T[]): Generator<T[]> => inChunks(items, ROWS_PER_STATEMENT);

/** The names in a backup's rows could be any text. */
const quoted = (name: string): string => `"${name.replaceAll('"', '""')}"`;

/** Inserts rows, or replaces those that have the same `key`. */
export async function upsert<Table extends keyof Tables>(
  { insert }: Engine,
  db: Db,
  table: Table,
  key: (keyof Tables[Table] & string)[],
  rows: Insertable<Tables[Table]>[],
): Promise<void> {
  if (!rows[0]) return;
  const columns = Object.keys(rows[0]);
  const updates = columns
    .filter((name) => !(key as string[]).includes(name))
    .map(quoted)
    .map((name) => `${name} = excluded.${name}`);
  const action = updates.length > 0 ? `update set ${updates}` : 'nothing';
  await insert(
    db,
    (values) =>
      `insert into ${quoted(table)} (${columns.map(quoted)}) values ${values} on conflict (${key}) do ${action}`,
    rows.map((row) => columns.map((name) => row[name as keyof typeof row])),
  );
}

/** A transaction that no other writer overlaps: an update keeps the one row of `meta` locked. */
export function exclusively<T>(writer: Db, work: (db: Db) => Promise<T>): Promise<T> {
  return writer.transaction().execute(async (db) => {
    await sql`update meta set epoch = epoch`.execute(db);
    return work(db);
  });
}
