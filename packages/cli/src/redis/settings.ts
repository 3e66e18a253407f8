// The Redis that Brood ships, for `brood up` and for compose alike.
import { createHash } from 'node:crypto';
import { totalmem } from 'node:os';
import { join } from 'node:path';
import { readOrCreateSecret } from '@brood/service/data-folder';

/**
 * What BullMQ's clients and scripts call. It is a list and not categories, because a key pattern does not restrain
 * the commands that name no key (SCAN, RANDOMKEY, FLUSHALL, PUBSUB), and new versions of Redis add more of them.
 */
const PRODUCER_COMMANDS = `
  ping quit info time client|setname client|getname client|id multi exec discard eval evalsha script|load script|exists
  del unlink exists type rename persist pexpire pexpireat pttl get set incr incrby
  hdel hexists hget hgetall hincrby hlen hmget hmset hscan hset
  lindex llen lpop lpos lpush lrange lrem lset ltrim rpop rpoplpush brpoplpush rpush
  sadd scard sismember smembers srem sscan
  xadd xdel xlen xrange xread xrevrange xtrim
  bzpopmin zadd zcard zcount zpopmin zrange zrangebyscore zrem zremrangebyrank zremrangebyscore
  zrevrange zrevrangebyscore zscore`;

/** Public queues only, and no channel at all. Redis holds the user's Lua scripts to the same rules. */
const PRODUCER_RULES = `~bull:* resetchannels -@all ${PRODUCER_COMMANDS.trim()
  .replace(/\s*(\S+)/g, ' +$1')
  .trim()}`;

/** By Redis user: `default` is Brood's own. */
export type Passwords = Record<'default' | 'producer', string>;

export async function readOrCreatePasswords(dir: string): Promise<Passwords> {
  const [own, producer] = await Promise.all([
    readOrCreateSecret(join(dir, 'password')),
    readOrCreateSecret(join(dir, 'producer-password')),
  ]);
  return { default: own, producer };
}

/** A quarter of the machine: rewriting its log can double what Redis takes, and Brood and its tools need the rest. */
function maxmemory(): string {
  const chosen = process.env.BROOD_REDIS_MAXMEMORY;
  if (!chosen) return String(Math.floor(Math.min(totalmem(), process.constrainedMemory() || Infinity) / 4));
  if (/^\d+([kmg]b)?$/i.test(chosen)) return chosen;
  throw new Error(
    `BROOD_REDIS_MAXMEMORY must be a size such as 512mb or 8gb, or 0 for no limit; it is ${JSON.stringify(chosen)}`,
  );
}

/** The text of redis.conf. It holds only hashes of the passwords. */
export function redisSettings(passwords: Passwords): string {
  const hash = (password: string) => createHash('sha256').update(password).digest('hex');
  return [
    'appendonly yes',
    'appendfsync always',
    'save ""',
    `maxmemory ${maxmemory()}`,
    'maxmemory-policy noeviction',
    `user default on #${hash(passwords.default)} ~* &* +@all`,
    `user producer on #${hash(passwords.producer)} ${PRODUCER_RULES}`,
    '',
  ].join('\n');
}

export function redisUrl(user: keyof Passwords, passwords: Passwords, address: string): string {
  return `redis://${user}:${encodeURIComponent(passwords[user])}@${address}`;
}
