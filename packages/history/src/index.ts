import type { HistoryBatch } from '@brood/shared';
import { type DumpPart, dump, isEmpty, load } from './dump.ts';
import { type Redactions, redact } from './erase.ts';
import { createReader, type HistoryReader } from './reader.ts';
import { type Db, type Engine, prepareSchema } from './schema.ts';
import { exclusively } from './upsert.ts';
import { writeBatch } from './write.ts';
import { expireRuns } from './write-runs.ts';

export type { DumpPart, HistoryReader, Redactions };

/** An open history database. It has one writer at a time: whoever began the latest epoch. */
export interface HistoryDatabase {
  id: string;
  reader: HistoryReader;
  epoch(): Promise<number>;
  /** From now on, batches of earlier epochs are refused. */
  beginEpoch(): Promise<number>;
  /** Resolves to whether `epoch` was still the latest. It also deletes some of the answers that had expired by `now`. */
  write(epoch: number, batch: HistoryBatch, now: number): Promise<boolean>;
  /** Deletes some of the runs that ended before `time`, and resolves to whether there may be more. */
  expireRuns(time: number): Promise<boolean>;
  /** Gives `save` the database as it stands while `meanwhile` runs. Writers wait only for that long. */
  dump(meanwhile: () => Promise<void>, save: (parts: AsyncIterable<DumpPart>) => Promise<void>): Promise<void>;
  /** Overwrites or deletes rows that no move would. */
  redact(redactions: Redactions): Promise<void>;
  clearFreeSpace: Engine['clearFreeSpace'];
  isEmpty(): Promise<boolean>;
  /** Loads a dump into an empty database, which takes on the dump's id only once it is whole. */
  load(parts: AsyncIterable<DumpPart>): Promise<void>;
  close(): Promise<void>;
}

const epochIn = async (db: Db) => (await db.selectFrom('meta').select('epoch').executeTakeFirstOrThrow()).epoch;

/** `location` is a PostgreSQL URL, or the path of a SQLite file. */
export async function openHistory(location: { url: string } | { file: string }): Promise<HistoryDatabase> {
  const engine =
    'url' in location
      ? (await import('./postgres.ts')).openPostgres(location.url)
      : (await import('./sqlite.ts')).openSqlite(location.file);
  const { reader, writer, close } = engine;
  const id = await prepareSchema(engine).catch((error) => close().then(() => Promise.reject(error)));
  return {
    id,
    reader: createReader(engine),
    epoch: () => epochIn(reader),
    beginEpoch: () =>
      writer.transaction().execute(async (db) => {
        await db
          .updateTable('meta')
          .set((eb) => ({ epoch: eb('epoch', '+', 1) }))
          .execute();
        return epochIn(db);
      }),
    write: (epoch, batch, now) => writeBatch(engine, epoch, batch, now),
    expireRuns: (time) => exclusively(writer, (db) => expireRuns(db, engine.terms, time)),
    dump: (meanwhile, save) => dump(engine, meanwhile, save),
    redact: (redactions) => redact(engine, redactions),
    clearFreeSpace: engine.clearFreeSpace,
    isEmpty: () => isEmpty(reader),
    load: (parts) => load(engine, parts),
    close,
  };
}
