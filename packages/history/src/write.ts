import { type HistoryBatch, sharedTranscripts } from '@brood/shared';
import { indexable, sessionRow } from './rows.ts';
import type { Db, Engine } from './schema.ts';
import { chunksOf, upsert } from './upsert.ts';
import { addMovedUsage } from './usage.ts';
import { deleteRuns, writeRuns } from './write-runs.ts';

const MIN_EXPIRED_PER_BATCH = 1000;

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
  for (const { transcriptId, from } of batch.deletedEntries)
    await db.deleteFrom('entries').where('transcript_id', '=', transcriptId).where('position', '>=', from).execute();
  for (const { transcriptId, name } of batch.deletedFiles)
    await db.deleteFrom('files').where('transcript_id', '=', transcriptId).where('name', '=', name).execute();
  const expired = db.selectFrom('answers').select('key').where('expires_at', '<=', now);
  await db
    .deleteFrom('answers')
    .where('key', 'in', expired.limit(MIN_EXPIRED_PER_BATCH + batch.answers.length))
    .execute();
}

async function applyWrites(engine: Engine, db: Db, batch: HistoryBatch): Promise<void> {
  const { sessions, ledgers, entries, files, answers } = batch;
  const shares = sessions.flatMap(({ session }) =>
    sharedTranscripts(session).map((id) => ({ session_id: indexable(session.key), transcript_id: id })),
  );
  const orphans = batch.orphanedTranscripts.map((id) => ({ transcript_id: id }));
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
  await upsert(engine, db, 'sessions', ['id'], sessions.map(sessionRow));
  await upsert(engine, db, 'shares', ['session_id', 'transcript_id'], shares);
  await upsert(engine, db, 'orphans', ['transcript_id'], orphans);
  await upsert(engine, db, 'ledgers', ['id'], ledgerRows);
  await upsert(engine, db, 'entries', ['transcript_id', 'position'], entryRows);
  await upsert(engine, db, 'files', ['transcript_id', 'name'], fileRows);
  await upsert(engine, db, 'answers', ['key'], answerRows);
}

/** Applies a batch, unless a later epoch has begun. Resolves to whether it did. */
export function writeBatch(engine: Engine, epoch: number, batch: HistoryBatch, now: number): Promise<boolean> {
  return engine.writer.transaction().execute(async (db) => {
    // An update, so that the row stays locked, and no epoch can begin before this commits.
    const { numUpdatedRows } = await db
      .updateTable('meta')
      .set({ epoch })
      .where('epoch', '=', epoch)
      .executeTakeFirstOrThrow();
    if (numUpdatedRows === 0n) return false;
    await writeRuns(engine, db, batch.runs);
    await deleteRuns(db, engine.terms, batch.deletedRuns);
    if (batch.usage) await addMovedUsage(db, batch.usage);
    await applyWrites(engine, db, batch);
    await applyDeletions(db, batch, now);
    return true;
  });
}
