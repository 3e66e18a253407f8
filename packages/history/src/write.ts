import { type HistoryBatch, sharedTranscripts } from '@brood/shared';
import { type Insertable, sql } from 'kysely';
import { controllerRows, indexable, runRow, sessionRow } from './rows.ts';
import type { Db, Tables } from './schema.ts';

/** Keeps a statement below SQLite's limit of 32,766 parameters. */
const ROWS_PER_STATEMENT = 500;
const MIN_EXPIRED_PER_BATCH = 1000;

function* chunksOf<T>(items: T[]): Generator<T[]> {
  for (let from = 0; from < items.length; from += ROWS_PER_STATEMENT)
    yield items.slice(from, from + ROWS_PER_STATEMENT);
}

/** Inserts rows, or replaces those that have the same `key`. */
async function upsert<Table extends keyof Tables>(
  db: Db,
  table: Table,
  key: (keyof Tables[Table] & string)[],
  rows: Insertable<Tables[Table]>[],
): Promise<void> {
  const columns = Object.keys(rows[0] ?? {});
  const updates = columns
    .filter((name) => !(key as string[]).includes(name))
    .map((name) => `${name} = excluded.${name}`);
  const onConflict = `on conflict (${key}) do ${updates.length > 0 ? `update set ${updates}` : 'nothing'}`;
  for (const chunk of chunksOf(rows)) {
    const values = sql.join(chunk.map((row) => sql`(${sql.join(Object.values(row))})`));
    await sql`insert into ${sql.raw(`${table} (${columns})`)} values ${values} ${sql.raw(onConflict)}`.execute(db);
  }
}

async function unsharedOrphans(db: Db, candidates: string[]): Promise<string[]> {
  const found: string[] = [];
  for (const ids of chunksOf(candidates)) {
    const shared = db.selectFrom('shares').select('transcript_id').where('transcript_id', 'in', ids);
    const orphans = db.selectFrom('orphans').select('transcript_id').where('transcript_id', 'in', ids);
    for (const row of await orphans.where('transcript_id', 'not in', shared).execute()) found.push(row.transcript_id);
  }
  return found;
}

async function applyDeletions(db: Db, batch: HistoryBatch, now: number): Promise<void> {
  for (const ids of chunksOf(batch.deletedSessions.map(indexable))) {
    await db.deleteFrom('sessions').where('id', 'in', ids).execute();
    await db.deleteFrom('shares').where('session_id', 'in', ids).execute();
  }
  for (const ids of chunksOf([...batch.deletedTranscripts, ...(await unsharedOrphans(db, batch.releasedTranscripts))]))
    for (const table of ['entries', 'files', 'orphans'] as const)
      await db.deleteFrom(table).where('transcript_id', 'in', ids).execute();
  for (const { transcriptId, name } of batch.deletedFiles)
    await db.deleteFrom('files').where('transcript_id', '=', transcriptId).where('name', '=', name).execute();
  const expired = db.selectFrom('answers').select('key').where('expires_at', '<=', now);
  await db
    .deleteFrom('answers')
    .where('key', 'in', expired.limit(MIN_EXPIRED_PER_BATCH + batch.answers.length))
    .execute();
}

async function applyWrites(db: Db, batch: HistoryBatch): Promise<void> {
  const { runs, sessions, ledgers, entries, files, answers } = batch;
  const shares = sessions.flatMap(({ session }) =>
    sharedTranscripts(session).map((id) => ({ session_id: indexable(session.key), transcript_id: id })),
  );
  const orphans = batch.orphanedTranscripts.map((id) => ({ transcript_id: id }));
  const controllers = runs.flatMap(({ run }) => controllerRows(run));
  const ledgerRows = [...ledgers].map(([id, ledger]) => ({ id, data: JSON.stringify(ledger) }));
  const entryRows = entries.flatMap(({ transcriptId, principalId, from, lines }) =>
    lines.map((data, index) => ({
      transcript_id: transcriptId,
      position: from + index,
      principal: principalId,
      chars: data.length,
      data,
    })),
  );
  const fileRows = files.map(({ transcriptId, name, principalId, data }) => ({
    transcript_id: transcriptId,
    name,
    principal: principalId,
    data,
  }));
  const answerRows = answers.map(({ key, expiresAt, json }) => ({
    key: indexable(key),
    expires_at: expiresAt,
    data: json,
  }));
  await upsert(db, 'runs', ['id'], runs.map(runRow));
  await upsert(db, 'controllers', ['session_key', 'ended_at', 'run_id'], controllers);
  await upsert(db, 'sessions', ['id'], sessions.map(sessionRow));
  await upsert(db, 'shares', ['session_id', 'transcript_id'], shares);
  await upsert(db, 'orphans', ['transcript_id'], orphans);
  await upsert(db, 'ledgers', ['id'], ledgerRows);
  await upsert(db, 'entries', ['transcript_id', 'position'], entryRows);
  await upsert(db, 'files', ['transcript_id', 'name'], fileRows);
  await upsert(db, 'answers', ['key'], answerRows);
}

/** Applies a batch, unless a later epoch has begun. Resolves to whether it did. */
export function writeBatch(writer: Db, epoch: number, batch: HistoryBatch, now: number): Promise<boolean> {
  return writer.transaction().execute(async (db) => {
    // An update, so that the row stays locked, and no epoch can begin before this commits.
    const { numUpdatedRows } = await db
      .updateTable('meta')
      .set({ epoch })
      .where('epoch', '=', epoch)
      .executeTakeFirstOrThrow();
    if (numUpdatedRows === 0n) return false;
    await applyWrites(db, batch);
    await applyDeletions(db, batch, now);
    return true;
  });
}
