// A GIN index reads all of a term's runs before it gives the first. So time is cut into periods of a few thousand runs,
// each with terms of its own, and a search goes back through them until it has enough.
import { type QueryExecutorProvider, sql } from 'kysely';
import { TERM_BITS, type TermIndex } from './term-index.ts';

const RUNS_PER_PERIOD = 4096;
/** As many as fit in a bigint beside a term's hash. */
const PERIOD_IDS = 2 ** (63 - TERM_BITS);
const END = sql.lit(Number.MAX_SAFE_INTEGER);

const termsIn = (hashes: unknown) =>
  sql`array(select (periods.id << ${sql.lit(TERM_BITS)}) + hash from unnest(${hashes}::bigint[]) as hash)`;

/** Ends the last period after its last run, if it is full. A run that settles late still joins its own. */
async function beginPeriodIfDue(db: QueryExecutorProvider): Promise<void> {
  await sql`
    with due as (
      select id, (select max(seq) + 1 from run_terms) as next_from from periods
      where to_seq = ${END} and exists (select from run_terms where seq >= from_seq order by seq offset ${sql.lit(RUNS_PER_PERIOD - 1)})
    ), ended as (update periods set to_seq = next_from from due where to_seq = ${END})
    insert into periods select (id + 1) % ${sql.lit(PERIOD_IDS)}, next_from, ${END} from due`.execute(db);
}

export const postgresTerms: TermIndex = {
  tables: [
    'create table periods (id bigint not null, from_seq bigint primary key, to_seq bigint not null)',
    `insert into periods values (0, 0, ${Number.MAX_SAFE_INTEGER})`,
    'create table run_terms (seq bigint primary key, terms bigint[] not null)',
    // A list of pending entries would be read once for each period.
    'create index run_terms_by_term on run_terms using gin (terms) with (fastupdate = off)',
  ],
  async add(db, runs) {
    const values = runs.map(({ seq, hashes }) => sql`(${sql.lit(seq)}, ${`{${hashes}}`})`);
    await sql`
      insert into run_terms
      select column1, ${termsIn(sql`column2`)} from (values ${sql.join(values)}) as added,
        lateral (select id from periods where from_seq <= column1 order by from_seq desc limit 1) as periods`.execute(
      db,
    );
    await beginPeriodIfDue(db);
  },
  async remove(db, keys) {
    await sql`delete from run_terms where seq in (${sql.join(keys.map(sql.lit))})`.execute(db);
  },
  // `offset 0` keeps the planner from turning a subquery into a walk along the primary key.
  matches: (hashes, from, to, most) => sql`
    select seq
    from (
        select * from periods where from_seq < ${to} and to_seq > greatest(${from}, (select min(seq) from run_terms))
        order by from_seq desc offset 0
      ) as periods,
      lateral (select seq from run_terms where terms @> ${termsIn(`{${hashes}}`)} offset 0) as hits
    where seq >= greatest(${from}, from_seq) and seq < least(${to}, to_seq)
    ${most === undefined ? sql`` : sql`order by from_seq desc, seq desc limit ${most}`}`,
  searching: (db, search) =>
    db.transaction().execute(async (transaction) => {
      // The planner cannot know how few runs a period has, and would compile the query or start workers for it.
      await sql`select set_config('jit', 'off', true), set_config('enable_seqscan', 'off', true),
        set_config('max_parallel_workers_per_gather', '0', true)`.execute(transaction);
      return search(transaction);
    }),
};
