import { mkdir, readFile, stat, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Queue } from 'bullmq';
import { expect, test } from 'vitest';
import { allMoved } from '../support/history.ts';
import { tool } from '../support/model.ts';
import { startWorld } from '../support/world.ts';
import { cliIn, failure } from './processes.ts';

test('a backup of a running Brood restores its live runs, history, keys, queues and files', async () => {
  const world = await startWorld();
  const { api, model, redis, dataDir } = world;
  const { brood, json } = await cliIn(world, { REDIS_URL: world.redisUrl });
  const file = join(world.folder, 'my backup.tgz');
  const body = { task: 'Old', metadata: { ticket: 7 }, deliverTo: { queue: 'unread' } };
  const keyed = ({ request }) => request('POST', '/v1/spawns', body, { 'idempotency-key': 'key' });
  const { body: old } = await keyed(api);
  (await model.next('Old')).reply('A walrus\u2028来了');
  await api.reaches(old.runId, { deliveryStatus: 'delivered' });
  await allMoved(world);
  const live = await api.spawn('Live');
  (await model.next('Live')).reply(tool('ls'));
  const held = await model.next('Live');
  await mkdir(join(dataDir, 'kept'));
  await symlink('/nowhere', join(dataDir, 'kept/a link'));
  await writeFile(join(dataDir, 'kept/a file'), 'content');

  await json(['backup', file]);
  held.reply('Too late for the backup');
  expect((await stat(file)).mode & 0o777).toBe(0o600);
  await world.brood.stop();
  const other = join(world.folder, 'other');
  expect(await brood(['restore', file, '--data', other])).toMatchObject(failure('holds a Brood already'));
  await redis.flushall();
  const whole = await readFile(file);
  expect(await brood(['restore', '-', '--data', other], { input: whole.subarray(0, -20) })).toMatchObject(
    failure('cut short'),
  );
  expect(await brood(['restore', '-', '--data', other], { input: whole })).toMatchObject({ code: 0 });

  model.on('Live', (call) => call.reply(`Resumed at step ${call.step}`));
  const { api: restored } = await world.launch(undefined, { dataDir: other });
  expect(await restored.ended(live.runId)).toMatchObject({ result: 'Resumed at step 1' });
  expect((await keyed(restored)).body).toEqual(old);
  expect(await readFile(join(other, 'kept/a file'), 'utf8')).toBe('content');
  const queue = new Queue('unread', { connection: redis });
  expect(await queue.getJobs()).toMatchObject([{ data: { runId: old.runId, metadata: body.metadata } }]);
  await queue.close();

  const url = ['--url', restored.url];
  const [found, usage] = await Promise.all([
    json(['ls', '-q', 'walrus 来了', '--metadata', 'ticket=7', '--since', '1h', ...url]),
    brood(['usage', '--by', 'principal,model', ...url]),
  ]);
  expect(found).toMatchObject([{ runId: old.runId }]);
  expect(usage.stdout).toBe('admin\tlocal/scripted\t2\t300\t0\t30\t0.0000\n');
  expect(await json(['rm', old.runId, ...url])).toMatchObject([{ runId: old.runId, deleted: true, step: 'done' }]);
});
