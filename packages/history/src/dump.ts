// The database as rows that either engine can load. The index of terms is not among them: it is made again.
import { sql } from 'kysely';
import { wholeRunOf } from './rows.ts';
import type { Db, Engine, Tables } from './schema.ts';
import { exclusively, upsert } from './upsert.ts';
import { indexRuns } from './write-runs.ts';

type Table = Exclude<keyof Tables, 'meta'>;
type Row = Record<string, string | number | null>;

/** Some rows of one table. The last part of a dump is `meta`. */
export interface DumpPart {
  table: keyof Tables;
  rows: Row[];
}

const PRIMARY_KEYS: { [Name in Table]: (keyof Tables[Name] & string)[] } = {
  runs: ['seq'],
  controllers: ['session_key', 'ended_at', 'run_id'],
  sessions: ['id'],
  shares: ['session_id', 'transcript_id'],
  orphans: ['transcript_id'],
  ledgers: ['id'],
  entries: ['transcript_id', 'position'],
  files: ['transcript_id', 'name'],
  answers: ['key'],
  usage: ['principal', 'day', 'agent', 'model'],
};
const TABLES = Object.keys(PRIMARY_KEYS) as Table[];

/** Each row of these may hold megabytes, and a part must fit in one string. */
const ROWS_PER_PART: Partial<Record<Table, number>> = { runs: 50, entries: 50, files: 10 };
const SMALL_ROWS_PER_PART = 500;

async function* partsOf(db: Db, table: Table): AsyncGenerator<DumpPart> {
  const key: string[] = PRIMARY_KEYS[table];
  const columns = sql.raw(key.join());
  for (let after = sql``; ; ) {
    const { rows } = await sql<Row>`select * from ${sql.table(table)} ${after} order by ${columns}
      limit ${ROWS_PER_PART[table] ?? SMALL_ROWS_PER_PART}`.execute(db);
    const last = rows.at(-1);
    if (!last) return;
    yield { table, rows };
    after = sql`where (${columns}) > (${sql.join(key.map((name) => last[name]))})`;
  }
}

export function dump(
  engine: Engine,
  meanwhile: () => Promise<void>,
  save: (parts: AsyncIterable<DumpPart>) => Promise<void>,
): Promise<void> {
  return engine.snapshot(async (db) => {
    const meta = await exclusively(engine.writer, async () => {
      // A snapshot begins with its first read.
      const rows = await db.selectFrom('meta').selectAll().execute();
      await meanwhile();
      return rows;
    });
    async function* parts(): AsyncGenerator<DumpPart> {
      for (const table of TABLES) yield* partsOf(db, table);
      yield { table: 'meta', rows: meta };
    }
    await save(parts());
  });
}

export async function isEmpty(db: Db): Promise<boolean> {
  for (const table of TABLES) if (!(await partsOf(db, table).next()).done) return false;
  return true;
}

export async function load(engine: Engine, parts: AsyncIterable<DumpPart>): Promise<void> {
  for await (const { table, rows } of parts) {
    await exclusively(engine.writer, async (db) => {
      if (table === 'meta')
        return void (await db
          .updateTable('meta')
          .set(rows[0] ?? {})
          .execute());
      await upsert(engine, db, table, PRIMARY_KEYS[table] as never[], rows as never[]);
      if (table !== 'runs') return;
      await indexRuns(
        db,
        engine.terms,
        (rows as unknown as Tables['runs'][]).map((row) => ({ seq: row.seq, run: wholeRunOf(row) })),
      );
    });
  }
}
