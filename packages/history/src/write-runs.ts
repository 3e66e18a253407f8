// Writing and deleting runs, together with all that refers to them.
import {
  type HistoryBatch,
  type MovedRun,
  type Run,
  termsOfRun,
  treeIdOf,
  UNKNOWN_MODEL,
  usageSince,
} from '@brood/shared';
import { sql } from 'kysely';
import { controllerRows, runOf, runRow, SUMMARY_COLUMNS } from './rows.ts';
import { firstKeyAt, KEYS_PER_TICK, newKeys } from './run-keys.ts';
import type { Db, Engine } from './schema.ts';
import { hashOfTerm, type TermIndex } from './term-index.ts';
import { chunksOf, ROWS_PER_STATEMENT, upsert } from './upsert.ts';
import { addUsage } from './usage.ts';

/** Takes whole runs. */
export async function indexRuns(db: Db, index: TermIndex, runs: { seq: number; run: Run }[]): Promise<void> {
  const known = new Map<string, number>();
  const hashOf = (term: string) => known.get(term) ?? (known.set(term, hashOfTerm(term)).get(term) as number);
  const indexed = runs.map(({ seq, run }) => ({ seq, hashes: Array.from(termsOfRun(run), hashOf) }));
  if (indexed.length > 0)
    await index.add(
      db,
      indexed.sort((a, b) => a.seq - b.seq),
    );
}

/** A run of release 251118b has no model, and Redis has not counted it. */
function withModel(moved: HistoryBatch['runs'][number]): MovedRun {
  const { run, timeline, model = UNKNOWN_MODEL } = moved;
  return run.progress.model === undefined ? { run: { ...run, progress: { ...run.progress, model } }, timeline } : moved;
}

export async function writeRuns(engine: Engine, db: Db, all: HistoryBatch['runs']): Promise<void> {
  for (const chunk of chunksOf(all.toSorted((a, b) => a.run.spec.createdAt - b.run.spec.createdAt))) {
    const ids = chunk.map(({ run }) => run.id);
    const stored = await db.selectFrom('runs').select(['id', 'seq']).where('id', 'in', ids).execute();
    const keys = new Map(stored.map(({ id, seq }) => [id, seq]));
    if (keys.size > 0) await engine.terms.remove(db, [...keys.values()]);

    const added = chunk.filter(({ run }) => !keys.has(run.id));
    const addedKeys = await newKeys(
      db,
      added.map(({ run }) => run.spec.createdAt),
    );
    for (const [at, { run }] of added.entries()) keys.set(run.id, addedKeys[at] as number);
    const uncounted = added.filter(({ run }) => run.progress.model === undefined).map(withModel);
    await addUsage(
      db,
      uncounted.flatMap(({ run }) => usageSince(undefined, run, run.spec.createdAt) ?? []),
    );

    const runs = chunk
      .map(withModel)
      .map((moved) => ({ moved, run: moved.run, seq: keys.get(moved.run.id) as number }));
    await upsert(
      engine,
      db,
      'runs',
      ['seq'],
      runs.map(({ moved, seq }) => runRow(moved, seq)),
    );
    await upsert(
      engine,
      db,
      'controllers',
      ['session_key', 'ended_at', 'run_id'],
      runs.flatMap(({ run }) => controllerRows(run)),
    );
    await indexRuns(db, engine.terms, runs);
  }
}

const tuples = (rows: unknown[][]) => sql.join(rows.map((row) => sql`(${sql.join(row)})`));

export async function deleteRuns(db: Db, index: TermIndex, all: string[]): Promise<void> {
  for (const ids of chunksOf(all)) {
    const rows = await db
      .deleteFrom('runs')
      .where('id', 'in', ids)
      .returning(['seq', ...SUMMARY_COLUMNS])
      .execute();
    if (rows.length === 0) continue;
    await index.remove(
      db,
      rows.map(({ seq }) => seq),
    );
    const runs = rows.map(runOf);
    for (const chunk of chunksOf(runs.flatMap(controllerRows))) {
      const keys = tuples(chunk.map(({ session_key, ended_at, run_id }) => [session_key, sql.lit(ended_at), run_id]));
      await sql`delete from controllers where (session_key, ended_at, run_id) in (
        select column1, column2, column3 from (values ${keys}) as deleted)`.execute(db);
    }
    // A ledger goes with the last run whose spec names its account.
    const accounts = new Map(runs.flatMap((run) => run.spec.accounts.map(({ id }) => [id, treeIdOf(run)] as const)));
    for (const chunk of chunksOf([...accounts]))
      await sql`delete from ledgers where id in (
        select column1 from (values ${tuples(chunk)}) as accounts
        where not exists (select 1 from runs where tree_id = column2 and spec like '%' || column1 || '%'))`.execute(db);
  }
}

export async function expireRuns(db: Db, index: TermIndex, time: number): Promise<boolean> {
  const rows = await db
    .selectFrom('runs')
    .select('id')
    .where('seq', '<', firstKeyAt(time) + KEYS_PER_TICK)
    .where('ended_at', '<', time)
    .orderBy('seq')
    .limit(ROWS_PER_STATEMENT)
    .execute();
  await deleteRuns(
    db,
    index,
    rows.map(({ id }) => id),
  );
  return rows.length === ROWS_PER_STATEMENT;
}
