// Clears what deleted rows leave in SQLite's files: in the index of terms, in the unused parts of pages, and in the log.
import { sql } from 'kysely';
import type { Db } from './schema.ts';

const PAGES_PER_MERGE = 500;
/** A vacuum rewrites the whole file, and moves wait meanwhile. This keeps it well within their 20 s. */
const MAX_VACUUM_BYTES = 1024 ** 3;

async function firstRow<Row>(db: Db, statement: string): Promise<Row> {
  return (await sql.raw<Row>(statement).execute(db)).rows[0] as Row;
}

/** FTS5 drops a deleted row's terms only as it merges their segment. A negative count begins a merge of all segments. */
async function mergeTerms(writer: Db, signal: AbortSignal): Promise<void> {
  const changes = async (db: Db) => (await firstRow<{ count: number }>(db, 'select total_changes() as count')).count;
  for (let pages = -PAGES_PER_MERGE, hasWorked = true; hasWorked; pages = PAGES_PER_MERGE) {
    signal.throwIfAborted();
    hasWorked = await writer.transaction().execute(async (db) => {
      const before = await changes(db);
      await sql`insert into run_terms (run_terms, rank) values ('merge', ${sql.lit(pages)})`.execute(db);
      return (await changes(db)) - before >= 2;
    });
  }
}

export async function clearFreeSpace(writer: Db, signal: AbortSignal): Promise<string | undefined> {
  await mergeTerms(writer, signal);
  const { bytes } = await firstRow<{ bytes: number }>(
    writer,
    'select page_count * page_size as bytes from pragma_page_count, pragma_page_size',
  );
  // `secure_delete` misses the odd copy that a row left in a page when it was moved to another.
  if (bytes <= MAX_VACUUM_BYTES) await sql`vacuum`.execute(writer);
  const { busy } = await firstRow<{ busy: number }>(writer, 'pragma wal_checkpoint(truncate)');
  if (busy) throw new Error('its log cannot be emptied during a long read, such as a backup');
  return bytes <= MAX_VACUUM_BYTES
    ? undefined
    : 'history.db is too large to be vacuumed in passing, so fragments may stay in its unused space until you run VACUUM.';
}
