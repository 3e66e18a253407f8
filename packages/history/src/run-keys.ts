// `runs.seq`, by which the index of terms refers to a run. It rises with the time of creation, so that the index can
// give the newest matches first, and stop.
import { sql } from 'kysely';
import type { Db } from './schema.ts';

/** Runs that were created in one tick get their keys in the order in which they are written. */
const TICK_MS = 100;
/** Far more than Redis can admit in a tick, and keys stay below 2^53 until the year 2187. */
export const KEYS_PER_TICK = 2 ** 17;

export const firstKeyAt = (time: number): number => Math.floor(time / TICK_MS) * KEYS_PER_TICK;
export const firstKeyOfTick = (key: number): number => key - (key % KEYS_PER_TICK);

/** An unused key for each of these times of creation. */
export async function newKeys(db: Db, times: number[]): Promise<number[]> {
  const ticks = times.map(firstKeyAt);
  if (ticks.length === 0) return [];
  const values = sql.join([...new Set(ticks)].map((tick) => sql`(${sql.lit(tick)})`));
  const { rows } = await sql<{ tick: number; last: number | null }>`
    select column1 as tick,
      (select max(seq) from runs where seq >= column1 and seq < column1 + ${sql.lit(KEYS_PER_TICK)}) as last
    from (values ${values}) as ticks`.execute(db);
  const last = new Map(rows.map((row) => [row.tick, row.last]));
  return ticks.map((tick) => {
    const key = (last.get(tick) ?? tick - 1) + 1;
    last.set(tick, key);
    return key;
  });
}
