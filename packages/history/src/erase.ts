// What an erasure needs of the database, beyond the deletions that moves make. Every call does a bounded part.
import { type SqlBool, sql } from 'kysely';
import { indexable } from './rows.ts';
import type { Db, Engine } from './schema.ts';
import { exclusively } from './upsert.ts';

const ROWS_PER_PAGE = 200;

/** Each of these is written with one statement. */
export interface Redactions {
  entries?: { transcriptId: string; position: number; json: string }[];
  deletedFiles?: { transcriptId: string; name: string }[];
  answers?: { key: string; json: string }[];
}

export function erasureReads(db: Db) {
  return {
    /** A page of the runs that a session controls, after this one. */
    controlledAfter(sessionKey: string, after?: { id: string; endedAt: number }) {
      const { id = '', endedAt = 0 } = after ?? {};
      return db
        .selectFrom('controllers')
        .select(['run_id as id', 'ended_at as endedAt'])
        .where('session_key', '=', indexable(sessionKey))
        .where(sql<SqlBool>`(ended_at, run_id) > (${endedAt}, ${id})`)
        .orderBy('ended_at')
        .orderBy('run_id')
        .limit(ROWS_PER_PAGE)
        .execute();
    },
    /** A page of the stored answers, after this key. */
    answersAfter: (key: string) =>
      db
        .selectFrom('answers')
        .select(['key', 'data as json'])
        .where('key', '>', key)
        .orderBy('key')
        .limit(ROWS_PER_PAGE)
        .execute(),
  };
}

export function redact({ writer }: Engine, { entries = [], deletedFiles = [], answers = [] }: Redactions) {
  return exclusively(writer, async (db) => {
    for (const { transcriptId, position, json } of entries)
      await db
        .updateTable('entries')
        .set({ data: json, chars: json.length })
        .where('transcript_id', '=', transcriptId)
        .where('position', '=', position)
        .execute();
    for (const { transcriptId, name } of deletedFiles)
      await db.deleteFrom('files').where('transcript_id', '=', transcriptId).where('name', '=', name).execute();
    for (const { key, json } of answers)
      await db.updateTable('answers').set({ data: json }).where('key', '=', key).execute();
  });
}
