import { LATEST_TIME, type ListPosition, type RunSearch, termsOfSearch } from '@brood/shared';
import { sql } from 'kysely';
import { type PageBounds, page } from './lists.ts';
import { indexable } from './rows.ts';
import { firstKeyAt, firstKeyOfTick, KEYS_PER_TICK } from './run-keys.ts';
import type { Db } from './schema.ts';
import { hashOfTerm, type TermIndex } from './term-index.ts';

/** The runs that have a search's terms, newest first. */
export function findRuns(db: Db, index: TermIndex, search: RunSearch, bounds: PageBounds): Promise<ListPosition[]> {
  const { since = 0, until = LATEST_TIME, sessionKey, treeId, principalId } = search;
  // No id is below the empty one.
  const before = bounds.before && bounds.before.createdAt < until ? bounds.before : { createdAt: until, id: '' };
  const positions = db.selectFrom('runs').select(['id', 'created_at as createdAt']);

  const terms = termsOfSearch(search);
  const columns = { session_key: sessionKey, tree_id: treeId, principal: principalId };
  // With no filter, or with only one of these, a plain index has the runs in order.
  if (terms.length <= 1 && terms.length === Object.values(columns).filter((value) => value !== undefined).length)
    return page(positions.where('created_at', '>=', since), columns, { ...bounds, before });

  const hashes = terms.map(hashOfTerm);
  const keyAt = (time: number) => firstKeyAt(Math.min(Math.max(time, 0), LATEST_TIME));
  const [first, cursorTick] = [keyAt(since), keyAt(before.createdAt)];
  return index.searching(db, async (transaction) => {
    // Within a tick, keys are in no order. So the ticks at both ends of the page are read whole.
    const { rows } = await index.matches(hashes, first, cursorTick, bounds.limit).execute(transaction);
    const wholeTick = (tick: number) =>
      sql`select seq from (${index.matches(hashes, tick, tick + KEYS_PER_TICK)}) as tick`;
    const last = rows[bounds.limit - 1];
    const ticks = [cursorTick, ...(last ? [firstKeyOfTick(last.seq)] : [])].map(wholeTick);
    const between = rows.length > 0 ? [sql`values ${sql.join(rows.map(({ seq }) => sql`(${sql.lit(seq)})`))}`] : [];
    const keys = sql.join([...ticks, ...between], sql` union all `);
    // Materialized, or the planner would walk the index of times, and test each run.
    const { rows: found } = await sql<ListPosition>`
      with found as materialized (select id, created_at from runs where seq in (${keys}))
      select id, created_at as "createdAt" from found
      where created_at >= ${since} and (created_at, id) < (${before.createdAt}, ${indexable(before.id)})
      order by created_at desc, id desc limit ${bounds.limit}`.execute(transaction);
    return found;
  });
}
