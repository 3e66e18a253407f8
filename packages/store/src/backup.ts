// Copies Redis and the history database to files, as they stood at one moment, and loads them again.
import { createReadStream, createWriteStream } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { type DumpPart, type HistoryDatabase, openHistory } from '@brood/history';
import type { Redis } from 'ioredis';
import { parseAddress } from './address.ts';
import { openConnection, whenReady } from './connection.ts';
import { historyLocation } from './history.ts';
import { globalKeys, PREFIX, publicQueuesPrefix } from './keys.ts';
import { luaOf } from './script.ts';
import { checkServer, FORMAT_VERSION, inspectServer } from './server.ts';

const CONNECT_TIMEOUT_MS = 10_000;
const [REDIS_FILE, HISTORY_FILE] = ['redis.jsonl', 'history.jsonl'];

export interface StoredState {
  redisUrl: string;
  databaseUrl?: string;
  dataDir: string;
}

/** The key of a public queue is given without its prefix, which differs in a cluster. */
type SavedKey = { key: string; isPublic: boolean; expiresAt: number; dump: string };

async function withStores<T>(
  { redisUrl, databaseUrl, dataDir }: StoredState,
  work: (redis: Redis, database: HistoryDatabase, queuesPrefix: string) => Promise<T>,
): Promise<T> {
  // It gives up on a Redis that is down, where a connection would wait.
  await inspectServer(redisUrl, CONNECT_TIMEOUT_MS);
  const address = parseAddress(redisUrl);
  const database = await openHistory(historyLocation(databaseUrl, dataDir));
  // A long script must not be taken for a dead link, and sent again.
  const redis = openConnection(address, undefined, { socketTimeout: undefined, retryStrategy: null });
  try {
    await whenReady(redis);
    await checkServer(redis, address);
    return await work(redis, database, `${publicQueuesPrefix(address.topology === 'cluster')}:`);
  } finally {
    redis.disconnect();
    await database.close();
  }
}

async function writeLines(file: string, values: Iterable<unknown> | AsyncIterable<unknown>): Promise<void> {
  async function* lines() {
    for await (const value of values) yield `${JSON.stringify(value)}\n`;
  }
  await pipeline(lines, createWriteStream(file, { mode: 0o600 }));
}

async function* readLines<T>(file: string): AsyncGenerator<T> {
  // Not readline, which also breaks at the line separators that JSON leaves as they are.
  let rest = '';
  for await (const chunk of createReadStream(file, 'utf8')) {
    const lines: string[] = chunk.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop() as string;
    for (const line of lines) yield JSON.parse(line);
  }
}

function* savedKeys(reply: (Buffer | number)[], queuesPrefix: string): Generator<SavedKey> {
  for (let at = 0; at < reply.length; at += 3) {
    const key = String(reply[at]);
    const isPublic = key.startsWith(queuesPrefix);
    const [expiresAt, dump] = [Math.max(Number(reply[at + 1]), 0), (reply[at + 2] as Buffer).toString('base64')];
    yield { key: isPublic ? key.slice(queuesPrefix.length) : key, isPublic, expiresAt, dump };
  }
}

/** Nothing is written to the database while Redis is read, so each record is in one copy or in both, as after a crash. */
export function saveState(state: StoredState, folder: string): Promise<void> {
  return withStores(state, async (redis, database, queuesPrefix) => {
    const [format, databaseId] = await redis.mget(globalKeys.format, globalKeys.database);
    if (format === null) throw new Error('this Redis holds no Brood: check --data and --redis');
    if (Number(format) < FORMAT_VERSION)
      throw new Error('the data is of an earlier release: start Brood to upgrade it');
    if (databaseId !== null && databaseId !== database.id)
      throw new Error("this database does not have this Redis's history: check --data and --database");
    let reply: (Buffer | number)[] = [];
    const readRedis = async () => {
      const patterns = [`${PREFIX}*`, `${queuesPrefix}*`];
      reply = (await redis.callBuffer('EVAL', luaOf(['snapshot']), 1, PREFIX, ...patterns)) as typeof reply;
    };
    await database.dump(readRedis, (parts) => writeLines(join(folder, HISTORY_FILE), parts));
    await writeLines(join(folder, REDIS_FILE), savedKeys(reply, queuesPrefix));
  });
}

/** Resolves to the public queues that were left as they are, since jobs have been added to them in this Redis. */
async function restoreRedis(redis: Redis, file: string, queuesPrefix: string): Promise<string[]> {
  const inUse = new Map<string, boolean>();
  const transaction = redis.multi();
  for await (const { key, isPublic, expiresAt, dump } of readLines<SavedKey>(file)) {
    const [queue = ''] = key.split(':');
    if (isPublic && !inUse.has(queue)) inUse.set(queue, (await redis.exists(`${queuesPrefix}${queue}:id`)) > 0);
    if (isPublic && inUse.get(queue)) continue;
    transaction.restore(
      isPublic ? queuesPrefix + key : key,
      expiresAt,
      Buffer.from(dump, 'base64'),
      'REPLACE',
      'ABSTTL',
    );
  }
  const [failure] = (await transaction.exec())?.find(([error]) => error) ?? [];
  if (failure)
    throw new Error(`Redis refused the backup, perhaps as it is older than the one that made it: ${failure.message}`);
  return [...inUse].flatMap(([queue, isInUse]) => (isInUse ? queue : []));
}

/**
 * Loads what `saveState` wrote into an empty Redis and database. The database comes last, after `restoreFiles`, and
 * Brood refuses it until it is whole.
 */
export function loadState(state: StoredState, folder: string, restoreFiles: () => Promise<void>) {
  return withStores(state, async (redis, database, queuesPrefix) => {
    if (await redis.exists(globalKeys.format))
      throw new Error('this Redis holds a Brood already: restore into an empty one, before any service starts on it');
    if (!(await database.isEmpty())) throw new Error('this database holds history already: restore into an empty one');
    const skippedQueues = await restoreRedis(redis, join(folder, REDIS_FILE), queuesPrefix);
    await restoreFiles();
    await database.load(readLines<DumpPart>(join(folder, HISTORY_FILE)));
    return { skippedQueues };
  });
}
