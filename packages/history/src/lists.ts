// Lists of runs and sessions. They give ids only: a record that is in Redis too is read from there.
import type { ListPosition, SessionFilter } from '@brood/shared';
import { type SelectQueryBuilder, type SqlBool, sql } from 'kysely';
import { indexable } from './rows.ts';
import type { Db, Tables } from './schema.ts';

export interface PageBounds {
  before?: ListPosition;
  limit: number;
}

/** Newest first, of the rows whose columns have those of these values that are given. */
export function page<Table extends 'runs' | 'sessions'>(
  all: SelectQueryBuilder<Tables, Table, ListPosition>,
  columns: Partial<Record<keyof Tables[Table], string>>,
  { before, limit }: PageBounds,
): Promise<ListPosition[]> {
  let query = all;
  for (const [name, value] of Object.entries<string | undefined>(columns))
    if (value !== undefined) query = query.where(sql.ref(name), '=', indexable(value));
  if (before)
    query = query.where(sql<SqlBool>`(created_at, ${sql.ref('id')}) < (${before.createdAt}, ${indexable(before.id)})`);
  return query.orderBy(sql.ref('created_at'), 'desc').orderBy(sql.ref('id'), 'desc').limit(limit).execute();
}

export async function listSessions(db: Db, filter: SessionFilter, bounds: PageBounds): Promise<ListPosition[]> {
  const { principalId, agentId, group, kind, hasWorktree, idleSince } = filter;
  let query = db.selectFrom('sessions').select(['id', 'key', 'created_at as createdAt']);
  // Literals, since a partial index is not used for a parameter.
  if (kind && kind !== 'hidden') query = query.where('is_listed', '=', sql.lit(1));
  if (hasWorktree) query = query.where('has_worktree', '=', sql.lit(1));
  if (idleSince !== undefined) query = query.where('updated_at', '<', idleSince);
  const columns = {
    principal: principalId,
    agent_id: agentId,
    group_name: group,
    kind: kind === 'listed' ? undefined : kind,
  };
  const rows = (await page(query, columns, bounds)) as (ListPosition & { key: string })[];
  return rows.map(({ key, createdAt }) => ({ id: key, createdAt }));
}

const controlledBy = (db: Db, sessionKey: string, since: number) =>
  db.selectFrom('controllers').where('session_key', '=', indexable(sessionKey)).where('ended_at', '>=', since);

/** The runs that a session controls and that ended at `since` or later, the last to end first. */
export function listEnded(db: Db, sessionKey: string, since: number, limit: number) {
  return controlledBy(db, sessionKey, since)
    .select(['run_id as id', 'ended_at as endedAt'])
    .orderBy('ended_at', 'desc')
    .orderBy('run_id', 'desc')
    .limit(limit)
    .execute();
}

/** How many runs of each outcome were admitted from `from` until `to`, and about `sampleSize` of them at random. */
export async function admittedBetween(db: Db, from: number, to: number, sampleSize: number) {
  const admitted = db.selectFrom('runs').where('created_at', '>=', from).where('created_at', '<', to);
  const outcomes = await admitted
    .select(({ fn }) => ['status', fn.countAll<number>().as('count')])
    .groupBy('status')
    .execute();
  const share = sampleSize / outcomes.reduce((sum, { count }) => sum + count, 0);
  // Ids are random, so those below a bound are a fair sample.
  const bound =
    share >= 1
      ? 'g'
      : Math.ceil(share * 2 ** 32)
          .toString(16)
          .padStart(8, '0');
  const sample = await admitted
    .select('id')
    .where(sql<SqlBool>`id || '' < ${bound}`)
    .limit(2 * sampleSize)
    .execute();
  return { outcomes, sampleIds: sample.map(({ id }) => id) };
}
