import { prepareDataDir } from '@brood/service/data-folder';
import { messageOf } from '@brood/shared';
import { Store } from '@brood/store';
import { findGateway } from '../gateway-record.ts';
import { chooseRedis } from '../redis/choose-redis.ts';
import { CHECK_TIMEOUT_MS, type Finding, findingsOf } from './finding.ts';

const { ok, warn, fail } = findingsOf('redis');

/** Checks the Redis that `brood up` would use, and starts the private one for that if it has to. */
export async function checkRedis(flags: { redis?: string; data?: string; url?: string }): Promise<Finding[]> {
  const dataDir = await prepareDataDir(flags.data);
  const gateway = await findGateway(dataDir);
  const isElsewhere = gateway ? !gateway.producerRedisUrl : flags.url;
  if (isElsewhere && !flags.redis && !process.env.REDIS_URL_FILE) {
    return [warn("not checked: the running Brood's Redis is not known here", 'Name it with --redis or REDIS_URL.')];
  }

  const { url, server } = await chooseRedis(flags.redis, dataDir);
  try {
    const report = await Store.inspect(url, CHECK_TIMEOUT_MS);
    return evaluate(server ? { ...report, name: 'the private Redis' } : report);
  } catch (error) {
    return [fail(`cannot use it: ${messageOf(error)}`, 'Check that it runs, and its URL and settings.')];
  } finally {
    await server?.leave();
  }
}

function evaluate({ name, info, appendfsync, isFull }: Awaited<ReturnType<typeof Store.inspect>>): Finding[] {
  const version = info.valkey_version ? `Valkey ${info.valkey_version}` : `version ${info.redis_version}`;
  const set = (setting: string) => `Run CONFIG SET ${setting}, and put "${setting}" in redis.conf.`;

  const problems = [
    info.aof_enabled !== '1' && fail('appendonly is off, so a restart loses acknowledged work', set('appendonly yes')),
    info.aof_last_write_status === 'err' && fail('it cannot write its append-only file', 'Check its disk.'),
    isFull &&
      fail(
        'it is nearly full, so new work is refused',
        'Raise maxmemory, and see that the history database takes writes.',
      ),
    appendfsync === undefined &&
      warn('appendfsync cannot be read', 'Check with its provider that every write is synced.'),
    appendfsync !== undefined &&
      appendfsync !== 'always' &&
      warn(
        `with appendfsync ${appendfsync}, a crash of its machine loses the latest writes`,
        set('appendfsync always'),
      ),
  ].filter((finding) => finding !== false);
  return problems.length > 0 ? problems : [ok(`${name}, ${version}, syncs every write and evicts nothing`)];
}
