// The index from terms to runs, which is the one part of search that each database does in its own way.
import { hash } from 'node:crypto';
import type { Kysely, QueryExecutorProvider, RawBuilder } from 'kysely';

export const TERM_BITS = 44;

/** Only these numbers reach a database, so no text is ever read as syntax, or split by another tokenizer. */
export const hashOfTerm = (term: string): number => Number.parseInt(hash('sha256', term).slice(0, TERM_BITS / 4), 16);

export interface TermIndex {
  tables: string[];
  /** Takes runs in the order of their keys. */
  add(db: QueryExecutorProvider, runs: { seq: number; hashes: number[] }[]): Promise<void>;
  remove(db: QueryExecutorProvider, keys: number[]): Promise<void>;
  /** A query for the `seq` of runs that have all these terms, from key `from` and below key `to`: the `most` highest, or all. */
  matches(hashes: number[], from: number, to: number, most?: number): RawBuilder<{ seq: number }>;
  /** Runs queries that use `matches`. */
  searching<Tables, T>(db: Kysely<Tables>, search: (db: Kysely<Tables>) => Promise<T>): Promise<T>;
}
