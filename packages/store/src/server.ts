// What Brood needs of the server that it is given.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import { type Address, parseAddress } from './address.ts';
import { type Info, openConnection, readInfo, whenReady } from './connection.ts';
import { globalKeys } from './keys.ts';
import { isNearlyFull } from './memory.ts';
import { redisVersionProblem } from './redis-version.ts';

/** The layout of what is stored, in Redis and in the archive. */
export const FORMAT_VERSION = 2;

function problemWith(info: Info, { topology }: Address): string | undefined {
  // Valkey has its own name for the field.
  const mode = info.redis_mode ?? info.server_mode;
  const tooOld = redisVersionProblem(info.redis_version);
  if (tooOld) return tooOld;
  if (mode === 'sentinel') return 'This is a sentinel. Name it as redis+sentinel://HOST:PORT/NAME.';
  if (mode === 'cluster' && topology !== 'cluster')
    return 'This Redis is a node of a cluster. Name it as redis+cluster://HOST:PORT.';
  if (info.role === 'slave') return 'This Redis is a replica. Name its primary.';
  if (info.maxmemory_policy && info.maxmemory_policy !== 'noeviction')
    return `This Redis evicts keys (maxmemory-policy ${info.maxmemory_policy}), which would lose work. Set it to noeviction.`;
  return undefined;
}

/** Refuses a Redis that could lose what is stored, or that holds what this version cannot read. */
export async function checkServer(redis: Redis, address: Address): Promise<Info> {
  const info = await readInfo(redis, 'default');
  const problem = problemWith(info, address);
  if (problem) throw new Error(problem);
  const stored = await redis.get(globalKeys.format);
  if (!(Number(stored) <= FORMAT_VERSION)) {
    throw new Error(
      `This Redis holds data in format ${stored}; this version of Brood reads up to ${FORMAT_VERSION}. Upgrade Brood.`,
    );
  }
  return info;
}

interface ServerReport {
  /** The URL's hosts, without its secrets. */
  name: string;
  info: Info;
  isFull: boolean;
  /** Absent where CONFIG is refused, as it often is on managed servers. */
  appendfsync?: string;
}

/** Looks at the primary and writes nothing. Throws whatever would keep Brood from starting on it. */
export async function inspectServer(url: string, timeoutMs: number): Promise<ServerReport> {
  const address = parseAddress(url);
  const redis = openConnection(address);
  let lastError = new Error('it does not answer');
  redis.on('error', (error) => {
    lastError = error;
  });
  const look = async () => {
    await whenReady(redis);
    const info = await checkServer(redis, address);
    const [, appendfsync] = (await redis.config('GET', 'appendfsync').catch(() => [])) as string[];
    const name = address.endpoints.map(({ host, port }) => `${host}:${port}`).join();
    return { name, info, isFull: isNearlyFull(info), appendfsync };
  };
  const giveUp = sleep(timeoutMs, undefined, { ref: false }).then(() => Promise.reject(lastError));
  return Promise.race([look(), giveUp]).finally(() => redis.disconnect());
}
