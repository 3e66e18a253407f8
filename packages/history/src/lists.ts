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
  time: 'created_at' | 'updated_at' = 'created_at',
): Promise<ListPosition[]> {
  let query = all;
  for (const [name, value] of Object.entries<string | undefined>(columns))
    if (value !== undefined) query = query.where(sql.ref(name), '=', indexable(value));
  if (before)
    query = query.where(
      sql<SqlBool>`(${sql.ref(time)}, ${sql.ref('id')}) < (${before.createdAt}, ${indexable(before.id)})`,
    );
  return query.orderBy(sql.ref(time), 'desc').orderBy(sql.ref('id'), 'desc').limit(limit).execute();
}

export async function listSessions(db: Db, filter: SessionFilter, bounds: PageBounds): Promise<ListPosition[]> {
  const { principalId, agentId, group, kind, hasWorktree, idleSince, byUse } = filter;
  const time = byUse ? 'updated_at' : 'created_at';
  let query = db.selectFrom('sessions').select(['id', 'key', `${time} as createdAt`]);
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
  const rows = (await page(query, columns, bounds, time)) as (ListPosition & { key: string })[];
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

/** How many runs of each outcome ended from `from` until `to`, and about `sampleSize` of them. */
export async function endedBetween(db: Db, from: number, to: number, sampleSize: number) {
  const ended = db.selectFrom('runs').where('ended_at', '>=', from).where('ended_at', '<', to);
  const outcomes = await ended
    .select(({ fn }) => ['status', fn.countAll<number>().as('count')])
    .groupBy('status')
    .execute();
  // An odd step, since the first key of each tick is a multiple of a power of two.
  const step = Math.floor(outcomes.reduce((sum, { count }) => sum + count, 0) / sampleSize) | 1;
  const sample = await ended
    .select('id')
    .where(sql<SqlBool>`seq % ${sql.lit(step)} = 0`)
    .limit(2 * sampleSize)
    .execute();
  return { outcomes, sampleIds: sample.map(({ id }) => id) };
}
