import { join } from 'node:path';
import { Brood } from '@brood/client';
import { expect, onTestFinished, test } from 'vitest';
import { PrivateRedis } from '../../packages/cli/src/redis/private-redis.ts';
import { cliIn } from '../cli/processes.ts';
import { startPostgres } from '../support/postgres.ts';
import { prepareWorld } from '../support/world.ts';

const SPAWNERS = 4;

test.each(['SQLite', 'PostgreSQL'])(
  'a backup of a busy Brood on %s has each run, key and token of usage once, restored onto PostgreSQL and a private Redis',
  async (source) => {
    const servers = await Promise.all([startPostgres(), source === 'PostgreSQL' ? startPostgres() : undefined]);
    for (const server of servers) onTestFinished(() => server?.stop());
    const [target, databaseUrl] = servers.map((server) => server?.url);
    const world = await prepareWorld({ databaseUrl });
    world.model.on(/./, (call) => call.reply('Done'));
    const { api, stop } = await world.inProcess();
    const { json } = await cliIn(world);
    const [file, dataDir] = [join(world.folder, 'backup.tgz'), join(world.folder, 'restored')];
    const spawnAt = ({ url, token }, number) =>
      new Brood({ url, token }).run({ task: `Task ${number}`, idempotencyKey: `key-${number}` });

    const ids = [];
    let [next, isOver] = [0, false];
    const spawners = Array.from({ length: SPAWNERS }, async () => {
      while (!isOver) {
        const number = next++;
        ids[number] = (await spawnAt(api, number)).runId;
      }
    });
    await expect.poll(() => ids[0] && world.redis.exists(`{brood}:run:${ids[0]}`)).toBe(0);
    const earlier = ids.filter(Boolean);
    await json(['backup', file, '--redis', world.redisUrl, ...(databaseUrl ? ['--database', databaseUrl] : [])]);
    isOver = true;
    await Promise.all(spawners);
    await stop();

    await json(['restore', file, '--data', dataDir, '--database', target]);
    const redis = await PrivateRedis.join(dataDir);
    const env = { REDIS_URL: redis.url('default'), BROOD_DATABASE_URL: target };
    const restored = await world.launch(undefined, { dataDir, env });
    try {
      // A key that the backup has leads to its run, and any other makes a new one.
      const again = await Promise.all(ids.map(async (_, number) => (await spawnAt(restored.api, number)).runId));
      expect(again).toEqual(expect.arrayContaining(earlier));
      const brood = new Brood({ url: restored.api.url, token: api.token });
      const listed = await Array.fromAsync(brood.runs({ q: 'task done' }), ({ runId }) => runId);
      expect(listed.sort()).toEqual(again.sort());
      expect((await brood.usage()).total).toMatchObject({ runs: ids.length, totalTokens: 110 * ids.length });
    } finally {
      await restored.kill();
      await redis.leave();
    }
  },
);
