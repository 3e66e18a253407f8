// Usage by day, principal, agent and model. Sums over all principals and over all days have rows of their own, which
// keeps the common reports short however many principals there are.
import {
  MAX_USAGE_GROUPS,
  type MovedUsage,
  sumUsage,
  USAGE_AMOUNTS,
  USAGE_DIMENSIONS,
  type UsageQuery,
  type UsageRow,
  type UsageSum,
} from '@brood/shared';
import { type SqlBool, sql } from 'kysely';
import { indexable } from './rows.ts';
import type { Db } from './schema.ts';
import { chunksOf } from './upsert.ts';

/** In the place of a principal or a day. */
const ALL = '';

const COLUMNS = {
  runs: 'runs',
  inputTokens: 'input_tokens',
  outputTokens: 'output_tokens',
  cachedInputTokens: 'cached_input_tokens',
  nanoUsd: 'nano_usd',
} as const;

export async function addUsage(db: Db, rows: UsageRow[]): Promise<void> {
  const all = rows.flatMap((row) => [row, { ...row, principal: ALL }, { ...row, day: ALL }]);
  const amounts = USAGE_AMOUNTS.map((amount) => COLUMNS[amount]);
  const additions = amounts.map((column) => `${column} = usage.${column} + excluded.${column}`);
  for (const chunk of chunksOf(sumUsage(all, USAGE_DIMENSIONS) as UsageRow[])) {
    const values = chunk.map((row) => {
      const key = USAGE_DIMENSIONS.map((name) => indexable(row[name]));
      return sql`(${sql.join([...key, ...USAGE_AMOUNTS.map((amount) => row[amount])])})`;
    });
    await sql`insert into usage (${sql.raw(`${USAGE_DIMENSIONS}, ${amounts}`)}) values ${sql.join(values)}
      on conflict (principal, day, agent, model) do update set ${sql.raw(additions.join())}`.execute(db);
  }
}

/** Adds it unless it has been. An epoch that this database has yet to reach is that of one which it replaced. */
export async function addMovedUsage(db: Db, { epoch, rows }: MovedUsage): Promise<void> {
  const { numUpdatedRows } = await db
    .updateTable('meta')
    .set({ usage_epoch: epoch })
    .where(sql<SqlBool>`(usage_epoch < ${epoch} or usage_epoch > epoch)`)
    .executeTakeFirstOrThrow();
  if (numUpdatedRows > 0n) await addUsage(db, rows);
}

/** The sums, and the epoch of the last usage from Redis that they include. It stops soon after `MAX_USAGE_GROUPS`. */
export async function readUsage(db: Db, query: UsageQuery): Promise<{ sums: UsageSum[]; epoch: number }> {
  const { groupBy, principal, agent, model, firstDay, lastDay } = query;
  const byPrincipal = principal !== undefined || groupBy.includes('principal');
  const byDay = !byPrincipal || (firstDay ?? lastDay) !== undefined || groupBy.includes('day');
  const is = (column: string, operator: string, value: string | undefined) =>
    value === undefined ? [] : [sql<SqlBool>`${sql.ref(column)} ${sql.raw(operator)} ${indexable(value)}`];
  const conditions = [
    is('principal', byPrincipal ? '>' : '=', ALL),
    is('principal', '=', principal),
    is('day', byDay ? '>' : '=', ALL),
    is('day', '>=', firstDay),
    is('day', '<=', lastDay),
    is('agent', '=', agent),
    is('model', '=', model),
  ];
  const amounts = USAGE_AMOUNTS.map((amount) => `cast(sum(${COLUMNS[amount]}) as bigint) as "${amount}"`);
  // One statement, so that the epoch is that of the sums.
  const { rows } = await sql<UsageSum & { epoch: number }>`
    select usage_epoch as epoch, sums.* from meta left join (
      select ${sql.raw([...groupBy, ...amounts].join())} from usage where ${sql.join(conditions.flat(), sql` and `)}
      ${sql.raw(groupBy.length > 0 ? `group by ${groupBy}` : '')} limit ${sql.lit(MAX_USAGE_GROUPS + 1)}
    ) as sums on true`.execute(db);
  return { sums: rows.filter(({ runs }) => runs !== null), epoch: rows[0]?.epoch ?? 0 };
}
