// SQLite in WAL mode, which the processes of one host can share. Readers never wait for a writer.
import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { Worker } from 'node:worker_threads';
import { inChunks, Semaphore } from '@brood/shared';
import {
  CompiledQuery,
  type DatabaseConnection,
  type Driver,
  Kysely,
  type QueryResult,
  SqliteAdapter,
  SqliteIntrospector,
  SqliteQueryCompiler,
} from 'kysely';
import type { Db, Engine } from './schema.ts';
import { clearFreeSpace } from './sqlite-free-space.ts';
import { sqliteTerms } from './sqlite-terms.ts';

const WRITER_PRAGMAS = [
  'journal_mode = wal',
  // What has been written is then removed from Redis, so it must be on disk.
  'synchronous = full',
  // Always on, since every update of a row leaves a copy that a later erasure could not find.
  'secure_delete = on',
  'cache_size = -32768',
  // 32 MB, so that an index page that many batches change is copied to the database once.
  'wal_autocheckpoint = 8192',
  'journal_size_limit = 67108864',
];

/** A Kysely driver with one connection, in a thread that starts at its first query. */
class WorkerDriver implements Driver, DatabaseConnection {
  readonly #settings: { file: string; pragmas: string[] };
  readonly #turns = new Semaphore(1);
  #release = () => {};
  #worker: Worker | undefined;

  constructor(file: string, pragmas: string[]) {
    this.#settings = { file, pragmas };
  }

  async init(): Promise<void> {}

  async acquireConnection(): Promise<DatabaseConnection> {
    this.#release = await this.#turns.acquire();
    return this;
  }

  async releaseConnection(): Promise<void> {
    this.#release();
  }

  /** Takes the write lock at once, since a transaction that asks for it later fails instead of waiting. */
  async beginTransaction(): Promise<void> {
    await this.executeQuery(CompiledQuery.raw('begin immediate'));
  }

  async commitTransaction(): Promise<void> {
    await this.executeQuery(CompiledQuery.raw('commit'));
  }

  async rollbackTransaction(): Promise<void> {
    await this.executeQuery(CompiledQuery.raw('rollback'));
  }

  async executeQuery<Row>({ sql, parameters }: CompiledQuery): Promise<QueryResult<Row>> {
    const url = new URL('./sqlite-worker.js', import.meta.url);
    this.#worker ??= new Worker(url, { workerData: this.#settings, execArgv: [] }).on('error', () => {
      this.#worker = undefined;
    });
    this.#worker.postMessage({ sql, parameters });
    const [{ result, error }] = await once(this.#worker, 'message');
    if (error !== undefined) throw new Error(error);
    return result;
  }

  streamQuery(): never {
    throw new Error('queries are not streamed');
  }

  destroy(): Promise<void> {
    return this.#turns.run(async () => {
      this.#worker?.postMessage('close');
      if (this.#worker) await once(this.#worker, 'exit');
      this.#worker = undefined;
    });
  }
}

const connect = (file: string, pragmas: string[]): Db =>
  new Kysely({
    dialect: {
      createDriver: () => new WorkerDriver(file, pragmas),
      createAdapter: () => new SqliteAdapter(),
      createQueryCompiler: () => new SqliteQueryCompiler(),
      createIntrospector: (db) => new SqliteIntrospector(db),
    },
  });

/** A statement of this many rows is prepared once, and run for all. Fewer rows take more calls, and more take longer to prepare. */
const ROWS_PER_CALL = 16;

/** As `flat`, whose result is slow both to make and to send to a thread. */
function valuesOf(rows: unknown[][]): unknown[] {
  const values: unknown[] = [];
  for (const row of rows) values.push(...row);
  return values;
}

async function insert(db: Db, around: (values: string) => string, rows: unknown[][]): Promise<void> {
  const tuple = `(${rows[0]?.map(() => '?')})`;
  const run = (count: number, parameters: unknown[]) =>
    db.executeQuery(CompiledQuery.raw(around(Array(count).fill(tuple).join()), parameters));
  const calls = Array.from(inChunks(rows, ROWS_PER_CALL), valuesOf);
  const rest = rows.length % ROWS_PER_CALL;
  const last = rest > 0 && calls.pop();
  if (calls.length > 0) await run(ROWS_PER_CALL, calls);
  if (last) await run(rest, last);
}

/** SQLite would let every user read it. Its journal gets the same permissions. */
function createPrivately(file: string): void {
  // A file that exists is not opened, since closing it would drop this process's locks on it.
  if (!existsSync(file)) writeFileSync(file, '', { flag: 'a', mode: 0o600 });
}

export function openSqlite(file: string): Engine {
  createPrivately(file);
  const [reader, writer] = [connect(file, ['query_only = on']), connect(file, WRITER_PRAGMAS)];
  return {
    reader,
    writer,
    terms: sqliteTerms,
    insert,
    async snapshot(read) {
      const db = connect(file, ['query_only = on']);
      try {
        await db.executeQuery(CompiledQuery.raw('begin'));
        await read(db);
      } finally {
        await db.destroy();
      }
    },
    clearFreeSpace: (signal) => clearFreeSpace(writer, signal),
    ddl: { text: 'text', numberKey: 'integer primary key', clustered: 'without rowid' },
    async close() {
      await reader.destroy();
      await writer.destroy();
    },
  };
}
