// FTS5 keeps each term's runs in the order of their keys, and reads only as many as are asked for.
import { sql } from 'kysely';
import type { TermIndex } from './term-index.ts';

const FIVE_DIGITS = 36 ** 5;

/** The hash in base 36. It is written as two small integers, which takes a third of the time. */
function token(hash: number): string {
  const [high, low] = [(hash / FIVE_DIGITS) | 0, (hash % FIVE_DIGITS) | 0];
  return high === 0 ? low.toString(36) : high.toString(36) + low.toString(36).padStart(5, '0');
}

const tokens = (hashes: number[]): string => hashes.map(token).join(' ');

export const sqliteTerms: TermIndex = {
  tables: [
    `create virtual table run_terms using fts5(terms, content = '', contentless_delete = 1, detail = none, tokenize = ascii)`,
  ],
  async add(db, runs) {
    // As text, which is safe since it has only numbers.
    const values = runs.map(({ seq, hashes }) => `(${seq}, '${tokens(hashes)}')`);
    await sql.raw(`insert into run_terms (rowid, terms) values ${values}`).execute(db);
  },
  async remove(db, keys) {
    await sql`delete from run_terms where rowid in (${sql.join(keys.map(sql.lit))})`.execute(db);
  },
  // Literals, since a parameter is bound as a float, which FTS5 does not take as a bound.
  matches: (hashes, from, to, most) => sql`
    select rowid as seq from run_terms
    where run_terms match ${tokens(hashes)} and rowid >= ${sql.lit(from)} and rowid < ${sql.lit(to)}
    ${most === undefined ? sql`` : sql`order by rowid desc limit ${sql.lit(most)}`}`,
  searching: (db, search) => search(db),
};
