// Brings what an earlier release stored to the present format. It is safe to repeat, and to run in several processes.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import type { StoreContext } from '../context.ts';
import type { History } from '../history.ts';
import { channels, globalKeys } from '../keys.ts';
import { FORMAT_VERSION } from '../server.ts';
import { archiveBatches, removeImportedFolders } from './archive-folder.ts';
import { queueFinishedWork, sessionsInRedis } from './finished-work.ts';
import { migrateLiveRuns, type Store } from './live-runs.ts';

const LOOK_AGAIN_MS = 250;

const isEarlier = async (redis: Redis) =>
  Number((await redis.get(globalKeys.format)) ?? FORMAT_VERSION) < FORMAT_VERSION;

/** No mover begins an epoch before the upgrade is over, so that of the first one fences off a slower process's import. */
async function importArchive(history: History, redis: Redis, dataDir: string): Promise<void> {
  let epoch: number | undefined;
  for await (const batch of archiveBatches(dataDir, sessionsInRedis(redis))) {
    epoch ??= await (await history.open()).epoch();
    if (!(await isEarlier(redis)) || !(await history.write(epoch, batch))) return;
  }
  await removeImportedFolders(dataDir);
}

/** Waits until no process of the earlier release is left, since one would go on writing in its own format. */
export async function migrate(
  store: Store & { history: History },
  context: StoreContext,
  redis: Redis,
  dataDir: string,
): Promise<void> {
  for (let looks = 0; await isEarlier(redis); looks++) {
    if ((await redis.pubsub('CHANNELS', channels.process('*'))).length > 0) {
      if (looks === 0)
        context.log.warn('waiting for every process of the earlier release to stop, to upgrade the data');
      await sleep(LOOK_AGAIN_MS);
      continue;
    }
    context.log.info('upgrading the stored data');
    await importArchive(store.history, redis, dataDir);
    await migrateLiveRuns(store, context, redis);
    await queueFinishedWork(context, redis);
    break;
  }
  await context.writer.write(['SET', globalKeys.format, String(FORMAT_VERSION)]);
}
