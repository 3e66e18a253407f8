import { Redis, type RedisOptions } from 'ioredis';
import type { Logger } from 'pino';
import { type Address, tlsFor } from './address.ts';
import { clusterConnector, LOOKUP_RETRY_MS, LOOKUP_TIMEOUT_MS } from './cluster.ts';

const MAX_RECONNECT_DELAY_MS = 500;
/** Longer than any blocking read, so only a link that has died in silence reaches it. */
const SILENT_LINK_MS = 15_000;
/** How long a server that we are leaving, and that may be dead, gets to close its end. */
const HANG_UP_MS = 500;

/** What no waiting will cure: wrong credentials, a certificate that either side refuses, or the wrong kind of server. */
const PERMANENT = /NOAUTH|WRONGPASS|NOPERM|certificate|cluster support disabled|unknown command|No such master/;

function routeTo(address: Address): RedisOptions {
  const { topology, endpoints, tls, sentinel } = address;
  if (topology === 'cluster') return { Connector: clusterConnector(address), tls };
  if (!sentinel) return { ...endpoints[0], tls: tlsFor(address, endpoints[0]) };
  return {
    sentinels: [...endpoints],
    name: sentinel.name,
    sentinelUsername: sentinel.username,
    sentinelPassword: sentinel.password,
    sentinelCommandTimeout: LOOKUP_TIMEOUT_MS,
    sentinelRetryStrategy: () => LOOKUP_RETRY_MS,
    // Leaves the old primary as soon as the sentinels name a new one, since what it takes after that is lost.
    failoverDetector: true,
    ...(tls && { tls, sentinelTLS: tls, enableTLSForSentinelMode: true }),
  };
}

/** A connection to whichever server is the primary. */
export function openConnection(
  address: Address,
  log?: Logger,
  overrides: Pick<RedisOptions, 'socketTimeout' | 'retryStrategy'> = {},
): Redis {
  const { username, password, db, family } = address;
  const redis = new Redis({
    ...routeTo(address),
    ...{ username, password, db, family },
    // Commands wait out an outage, and are sent again if their reply was lost.
    maxRetriesPerRequest: null,
    // No jitter, which would widen the gap between the returns of a process's two connections.
    retryStrategy: (attempt) => Math.min(attempt * 25, MAX_RECONNECT_DELAY_MS),
    // After a failover the old primary refuses writes, or in a cluster points to the new one.
    reconnectOnError: ({ message }) => (/^(READONLY|MOVED)/.test(message) ? 2 : false),
    socketTimeout: SILENT_LINK_MS,
    disconnectTimeout: HANG_UP_MS,
    protocol: 2,
    ...overrides,
  });
  let reported = false;
  // Not 0: BullMQ adds to this number, which would make it a limit.
  redis.setMaxListeners(Number.POSITIVE_INFINITY);
  redis.on('ready', () => {
    reported = false;
  });
  redis.on('error', (error: Error) => {
    if (!reported) log?.warn(`Redis cannot be reached (${error.message}); trying again`);
    reported = true;
  });
  return redis;
}

/** Waits for Redis to come up, but not for a password or a certificate to become right. */
export function whenReady(redis: Redis): Promise<void> {
  return new Promise((resolve, reject) => {
    redis.once('ready', resolve);
    redis.on('error', ({ message }: Error) => {
      if (PERMANENT.test(message)) reject(new Error(`Cannot connect to Redis: ${message}`));
    });
  });
}

export type Info = Record<string, string | undefined>;

export async function readInfo(redis: Redis, section: string): Promise<Info> {
  // ioredis sends INFO even during a handshake, and never settles it if that connection closes before it is ready.
  while (redis.status === 'connect') await new Promise((resolve) => redis.once('ready', resolve));
  const lines = (await redis.info(section)).split('\r\n');
  return Object.fromEntries(lines.map((line) => line.split(':', 2)));
}
