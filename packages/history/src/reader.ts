import type { Ledger, MovedRun, MovedSession, Run, RunSearch, SessionFilter, UsageQuery } from '@brood/shared';
import { sql } from 'kysely';
import { erasureReads } from './erase.ts';
import { findRuns } from './find-runs.ts';
import { endedBetween, listEnded, listSessions, type PageBounds } from './lists.ts';
import { batchedLookup } from './lookup.ts';
import { indexable, RUN_COLUMNS, runOf, SUMMARY_COLUMNS, wholeRunOf } from './rows.ts';
import type { Engine } from './schema.ts';
import { readUsage } from './usage.ts';

export type HistoryReader = ReturnType<typeof createReader>;

const dataOf = <T>(row: { data: string } | undefined): T | undefined => row && JSON.parse(row.data);

export function createReader({ reader: db, terms }: Engine) {
  const runsIn = (ids: string[]) => db.selectFrom('runs').where('id', 'in', ids);
  const summaries = batchedLookup((ids) => runsIn(ids).select(SUMMARY_COLUMNS).execute());
  const runs = batchedLookup((ids) => runsIn(ids).select(RUN_COLUMNS).execute());
  const timelines = batchedLookup((ids) => runsIn(ids).select(['id', 'timeline as data']).execute());
  const wholeRuns = batchedLookup((ids) =>
    runsIn(ids)
      .select([...RUN_COLUMNS, 'timeline', 'task'])
      .execute(),
  );
  const dataIn = (table: 'sessions' | 'ledgers') =>
    batchedLookup((ids) => db.selectFrom(table).select(['id', 'data']).where('id', 'in', ids).execute());
  const [sessions, ledgers] = [dataIn('sessions'), dataIn('ledgers')];
  const answers = batchedLookup((keys) =>
    db.selectFrom('answers').select(['key as id', 'expires_at', 'data']).where('key', 'in', keys).execute(),
  );
  const entriesOf = (id: string, from: number, to: number) =>
    db.selectFrom('entries').where('transcript_id', '=', id).where('position', '>=', from).where('position', '<', to);

  return {
    /** As Redis gives it: a long task is cut. */
    run: (id: string): Promise<Run | undefined> => runs(id).then((row) => row && runOf(row)),
    /** It may also lack its result. */
    summary: (id: string): Promise<Run | undefined> => summaries(id).then((row) => row && runOf(row)),
    async wholeRun(id: string): Promise<MovedRun | undefined> {
      const row = await wholeRuns(id);
      return row && { run: wholeRunOf(row), timeline: JSON.parse(row.timeline) };
    },
    timeline: (id: string) => timelines(id).then(dataOf<MovedRun['timeline']>),
    session: (key: string) => sessions(key).then(dataOf<MovedSession>),
    ledger: (id: string) => ledgers(id).then(dataOf<Ledger>),
    async answer(key: string, now: number): Promise<unknown> {
      const row = await answers(key);
      return row && row.expires_at > now ? dataOf(row) : undefined;
    },
    /** Each as JSON. */
    async entries(transcriptId: string, from: number, to: number): Promise<string[]> {
      const rows = await entriesOf(transcriptId, from, to).select('data').orderBy('position').execute();
      return rows.map(({ data }) => data);
    },
    /** The length of each in characters. */
    async entrySizes(transcriptId: string, from: number, to: number): Promise<number[]> {
      const rows = await entriesOf(transcriptId, from, to).select('chars').orderBy('position').execute();
      return rows.map(({ chars }) => chars);
    },
    async file(transcriptId: string, name: string): Promise<string | undefined> {
      const file = db.selectFrom('files').where('transcript_id', '=', transcriptId).where('name', '=', indexable(name));
      return (await file.select('data').executeTakeFirst())?.data;
    },
    /** The size of a principal's files as they are stored, with each counted as at least `minBytes`. */
    async fileBytes(principalId: string, minBytes: number): Promise<number> {
      // Unlike `length`, this reads no file's contents.
      const size = sql`octet_length(data)`;
      const { bytes } = await db
        .selectFrom('files')
        .where('principal', '=', indexable(principalId))
        .select(sql`sum(case when ${size} > ${minBytes} then ${size} else ${minBytes} end)`.as('bytes'))
        .executeTakeFirstOrThrow();
      return Number(bytes ?? 0);
    },
    ...erasureReads(db),
    runs: (search: RunSearch, bounds: PageBounds) => findRuns(db, terms, search, bounds),
    usage: (query: UsageQuery) => readUsage(db, query),
    sessions: (filter: SessionFilter, bounds: PageBounds) => listSessions(db, filter, bounds),
    ended: (sessionKey: string, since: number, limit: number) => listEnded(db, sessionKey, since, limit),
    endedBetween: (from: number, to: number, sampleSize: number) => endedBetween(db, from, to, sampleSize),
  };
}
