// `npm run test:memory`. `npm run bench -- memory` measures the same cases at full size.
import { request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { apiAt } from '../support/api.ts';
import { long } from '../support/long-text.ts';
import { tool } from '../support/model.ts';
import { allBut, prepareWorld } from '../support/world.ts';

const SMALL_HEAP = { env: { NODE_OPTIONS: '--max-old-space-size=512' } };
const HUGE_WINDOW = {
  config: {
    models: { providers: { local: { models: [{ id: 'scripted', contextWindow: 10_000_000, maxTokens: 4096 }] } } },
  },
};

test('large bodies that are slow to arrive hold up only the large bodies of their own principal', async () => {
  const world = await prepareWorld();
  world.model.on('', (call) => call.reply('Done.'));
  const { api } = await world.launch(undefined, SMALL_HEAP);
  const { token } = await api.ok('POST', '/v1/tokens', { name: 'guest' });
  const guest = apiAt(api.url, token);
  const headers = { authorization: `Bearer ${token}`, 'content-length': 12_000_000 };
  const slow = request(`${api.url}/v1/spawns`, { method: 'POST', headers }).on('error', () => {});
  await new Promise((written) => slow.write(' '.repeat(11_000_000), written));

  const waiting = guest.spawn(long('Waiting'));
  await api.ended((await api.spawn(long('Other'))).runId);
  await guest.ended((await guest.spawn('Small')).runId);
  expect(world.model.calls('Waiting')).toEqual([]);

  slow.destroy();
  expect(await guest.ended((await waiting).runId)).toMatchObject({ status: 'done' });
});

test('large runs wait for memory in their order, and small ones pass them', async () => {
  const world = await prepareWorld(HUGE_WINDOW);
  const { api } = await world.inProcess(allBut('run-executor'));
  const large = [];
  for (let n = 0; n < 8; n++) large.push(await api.spawn(long(`Large ${n}`, 3_500_000)));
  const small = await api.spawn('Small');

  const executor = await world.launch('run-executor', SMALL_HEAP);

  (await world.model.next('Small')).reply('Done.');
  await api.ended(small.runId);
  await expect.poll(() => world.model.calls('Large').length).toBeGreaterThanOrEqual(6);
  expect(await executor.api.metrics()).toMatchObject({ brood_turns_in_flight: 6 });
  await api.cancel(large[6].runId);
  (await world.model.next('Large 0')).reply('Done.');
  (await world.model.next('Large 7')).reply('Done.');
  expect(await api.ended(large[7].runId)).toMatchObject({ status: 'done' });
  expect(await world.redis.keys('{brood}:ready:run-executor*')).toEqual([]);
});

test('turns that turn out to be large are requeued, and all finish', async () => {
  const world = await prepareWorld(HUGE_WINDOW);
  const { api } = await world.inProcess(allBut('run-executor'));
  const executor = await world.launch('run-executor', { env: { NODE_OPTIONS: '--max-old-space-size=200' } });
  const runs = [];
  for (let n = 0; n < 10; n++) runs.push(await api.start('Small'));
  const calls = await Promise.all(runs.map(() => world.model.next()));
  for (const { sessionKey } of runs) await api.send(sessionKey, long('Steer', 3_000_000));
  world.model.on(
    ({ step }) => step === 1,
    (call) => call.reply(tool('ls')),
  );

  for (const call of calls) call.reply(tool('ls'));

  await expect
    .poll(() => api.ok('GET', '/v1/runs?status=queued'))
    .toMatchObject({ runs: expect.arrayContaining([expect.anything()]) });
  for (const _ of runs) (await world.model.next()).reply('Done.');
  for (const { runId } of runs) expect(await api.ended(runId)).toMatchObject({ status: 'done' });
  expect(await executor.api.metrics()).toMatchObject({ brood_takeovers_total: 0 });
});

test('of the runs that have lost their executors together, only the one that crashes it fails', async () => {
  const world = await prepareWorld();
  const { model, redis } = world;
  const { api } = await world.inProcess(allBut('run-executor'));
  let executor = await world.launch('run-executor');
  const runs = [await api.spawn('Innocent'), await api.spawn('Guilty')];
  await Promise.all(runs.map(() => model.next()));
  await executor.kill();
  // Spares the first seven crashes.
  for (const { runId } of runs) {
    const state = JSON.parse(await redis.hget(`{brood}:run:${runId}`, 'state'));
    await redis.hset(`{brood}:run:${runId}`, 'state', JSON.stringify({ ...state, takeovers: 7 }));
  }
  // It is slow, so whatever goes on beside it has the time to crash.
  model.on('Innocent', (call) => sleep(1500).then(() => call.reply('Done.')));

  executor = await world.launch('run-executor');
  await model.next('Guilty');
  await executor.kill();
  await world.inProcess(['run-executor']);

  expect(await Promise.all(runs.map(({ runId }) => api.ended(runId)))).toMatchObject([
    { status: 'done' },
    { status: 'failed', code: 'crash_loop' },
  ]);
});

test('admission takes only a few large jobs at a time, and all of them in the end', async () => {
  const { launch, producer, redis } = await prepareWorld();
  const { queue } = await producer();
  await queue.addBulk(Array.from({ length: 8 }, () => ({ name: 'spawn', data: { task: long('Task', 3_500_000) } })));

  await launch('spawn-admission', SMALL_HEAP);

  await expect.poll(() => queue.getCompletedCount()).toBe(8);
  const events = (await redis.xrange('bull:brood-spawn:events', '-', '+')).map(([, [, event]]) => event);
  expect(events.slice(0, events.indexOf('completed')).filter((event) => event === 'active')).toHaveLength(3);
});
