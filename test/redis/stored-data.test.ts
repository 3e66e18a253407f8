import { spawnSync } from 'node:child_process';
import { symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { PrivateRedis } from '../../packages/cli/src/redis/private-redis.ts';
import { FORMAT_VERSION } from '../../packages/store/src/server.ts';
import { prepareWorld } from '../support/world.ts';
import { answerWithWhatWasHeard, expectCallsFinished, WITH_QUEUE_TOOL } from './calls-in-flight.ts';
import { worldOf } from './fixture-world.ts';
import { finishAll, leaveMidFlight } from './mid-flight.ts';
import { documented, run, temporaryFolder } from './servers.ts';

const FORMATS = Array.from({ length: FORMAT_VERSION }, (_, earlier) => earlier + 1);

test.each(FORMATS)('runs that were stored in format %i are finished', async (format) => {
  const { model, inProcess, consumer, runs } = await worldOf(`format-${format}`);
  await finishAll(model, inProcess, runs);
  await consumer('out').until({ runId: runs.unpaid.runId });
});

test.each(FORMATS)('tool calls that were under way in format %i are finished', async (format) => {
  const world = await worldOf(`format-${format}-calls`, WITH_QUEUE_TOOL);
  answerWithWhatWasHeard(world);
  // A fixture holds no public queue, so the call has to be put on its own again.
  const [key] = await world.redis.keys('{brood}:tool-job:*');
  await world.redis.zadd('{brood}:timers:completion-announcer', 0, `toolJob ${key.split(':').at(-1)}`);
  await expectCallsFinished((await world.inProcess()).api, world.runs);
});

test('the data is upgraded only once every process of the earlier release has stopped', async () => {
  const { redis, inProcess } = await worldOf('format-1');
  const earlier = redis.duplicate();
  await earlier.subscribe('{brood}:process:earlier');
  const looks = async () => Number(/pubsub\|channels:calls=(\d+)/.exec(await redis.info('commandstats'))?.[1] ?? 0);
  const before = await looks();

  const starting = inProcess(['gateway']);
  await expect.poll(looks).toBeGreaterThan(before + 1);
  expect(await redis.get('{brood}:format')).toBe('1');
  earlier.disconnect();

  await starting;
  expect(await redis.get('{brood}:format')).toBe(String(FORMAT_VERSION));
});

async function privateRedis(dataDir) {
  const server = await PrivateRedis.join(dataDir);
  onTestFinished(() => server.leave());
  return server.url('default');
}

test.skipIf(spawnSync('sqlite3', ['-version']).error)(
  'a backup that is taken while Brood runs is restored elsewhere, as the docs say',
  async () => {
    const [home, BACKUP] = [await temporaryFolder(), await temporaryFolder()];
    const follow = async (heading, DATA) =>
      run('sh', ['-ec', await documented('operating.md', heading)], { env: { ...process.env, DATA, BACKUP } });
    const redisUrl = await privateRedis(home);
    const before = await prepareWorld({ redisUrl });
    const runs = await leaveMidFlight(before);
    await symlink(join(home, 'redis'), join(before.dataDir, 'redis'));
    await before.redis.config('SET', 'repl-diskless-sync-delay', 0);

    await follow('Backup', before.dataDir);
    const after = await prepareWorld();
    await follow('Restore', after.dataDir);

    const env = { REDIS_URL: await privateRedis(after.dataDir) };
    await finishAll(after.model, () => after.launch(undefined, { env }), runs);
  },
);
