import { CompiledQuery, Kysely, PostgresDialect } from 'kysely';
import pg from 'pg';
import { postgresTerms } from './postgres-terms.ts';
import type { Engine, Tables } from './schema.ts';
import { chunksOf } from './upsert.ts';

/** For each process. Six services with a few replicas each stay below PostgreSQL's default limit of 100. */
const MAX_CONNECTIONS = 4;
const CONNECT_TIMEOUT_MS = 5000;
/** Either side closes a connection whose query or transaction has made no end in this time. */
const SILENCE_MS = 30_000;

function openPool(url: string, settings: pg.PoolConfig): pg.Pool {
  const types = new pg.TypeOverrides();
  // Times, versions and counts are all below 2^53.
  types.setTypeParser(pg.types.builtins.INT8, Number);
  const pool = new pg.Pool({
    connectionString: url,
    application_name: 'brood',
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    keepAlive: true,
    types,
    ...settings,
  });
  // The pool drops a broken connection, and whoever was using it gets the error from its query.
  return pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
}

const over = (pool: pg.Pool) => new Kysely<Tables>({ dialect: new PostgresDialect({ pool }) });

export function openPostgres(url: string): Engine {
  const pool = openPool(url, { max: MAX_CONNECTIONS, idle_in_transaction_session_timeout: SILENCE_MS });
  // Not `query_timeout`, which would leave the connection in the pool with its transaction open.
  const timers = new Map<pg.PoolClient, NodeJS.Timeout>();
  pool.on('acquire', (client) => {
    timers.set(client, setTimeout(() => (client as pg.PoolClient & pg.Client).end(), SILENCE_MS).unref());
  });
  pool.on('release', (_error, client) => {
    clearTimeout(timers.get(client));
    timers.delete(client);
  });
  const db = over(pool);
  return {
    reader: db,
    writer: db,
    terms: postgresTerms,
    async insert(transaction, around, rows) {
      for (const chunk of chunksOf(rows)) {
        let count = 0;
        const values = chunk.map((row) => `(${row.map(() => `$${++count}`)})`);
        await transaction.executeQuery(CompiledQuery.raw(around(values.join()), chunk.flat()));
      }
    },
    snapshot(read) {
      const own = over(openPool(url, { max: 1 }));
      return own
        .transaction()
        .setIsolationLevel('repeatable read')
        .execute(read)
        .finally(() => own.destroy());
    },
    clearFreeSpace: async () =>
      'PostgreSQL keeps deleted rows in its files until it has vacuumed and reused their space.',
    ddl: {
      text: 'text collate "C"',
      numberKey: 'bigint primary key',
      clustered: '',
      lock: "select pg_advisory_xact_lock(hashtext('brood schema'))",
    },
    close: () => db.destroy(),
  };
}
