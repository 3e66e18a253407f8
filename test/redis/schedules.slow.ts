// Schedules through what takes real seconds: crashes, outages, lost jobs and a full Redis.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { startDurableRedis } from '../support/redis.ts';
import { allBut, prepareWorld, startWorld } from '../support/world.ts';

async function worldWithoutAdmission() {
  const server = await startDurableRedis();
  onTestFinished(server.stop);
  const world = await prepareWorld({ redisUrl: server.url, config: { schedules: { minIntervalSeconds: 1 } } });
  const { api, store } = await world.inProcess(allBut('spawn-admission'));
  world.model.on('Tick', (call) => call.reply('Done'));
  async function schedule(cron, fields = {}) {
    const made = await api.ok('POST', '/v1/schedules', { cron, spawn: { task: 'Tick' }, overlap: 'allow', ...fields });
    const ticks = async () =>
      (await api.ok('GET', '/v1/runs?limit=1000')).runs
        .filter(({ scheduleId }) => scheduleId === made.scheduleId)
        .map(({ startAt }) => startAt)
        .sort();
    return { ...made, ticks, read: () => api.ok('GET', `/v1/schedules/${made.scheduleId}`) };
  }
  return { ...world, api, store, server, schedule, queue: store.queues.internal('spawn-admission-schedules') };
}

test('every tick has one run while replicas are killed at the ticks, and Redis restarts and forgets its scripts', async () => {
  const { launch, schedule, server, redis } = await worldWithoutAdmission();
  const replicas = await Promise.all([0, 1, 2].map(() => launch('spawn-admission')));
  const PERIOD_MS = 10_000;
  const schedules = await Promise.all(Array.from({ length: 30 }, () => schedule('*/10 * * * * *')));
  const first = Math.max(...schedules.map(({ nextTickAt }) => nextTickAt));
  const faults = [
    ...[0, 1, 2].map((place) => async () => {
      await replicas[place].kill();
      replicas[place] = await launch('spawn-admission');
    }),
    () => server.restart(),
    () => redis.script('FLUSH'),
  ];
  for (const [round, fault] of faults.entries()) {
    await sleep(first + round * PERIOD_MS + 30 * (round + 1) - Date.now());
    await fault();
  }

  const last = first + faults.length * PERIOD_MS;
  for (const { ticks, nextTickAt } of schedules) {
    await expect.poll(ticks).toContain(last);
    const expected = Array.from({ length: (last - nextTickAt) / PERIOD_MS + 1 }, (_, n) => nextTickAt + n * PERIOD_MS);
    expect((await ticks()).filter((at) => at <= last)).toEqual(expected);
  }
});

test('after an outage the latest missed tick is made once, unless it is too late', async () => {
  const { inProcess, schedule } = await worldWithoutAdmission();
  const admission = await inProcess(['spawn-admission']);
  const second = new Date(Date.now() + 4000).getUTCSeconds();
  const thrice = [0, 1, 2].map((more) => (second + more) % 60).join(',');
  const [patient, strict] = await Promise.all([
    schedule(`${thrice} * * * * *`),
    schedule(`${thrice} * * * * *`, { maxDelaySeconds: 10 }),
  ]);
  await admission.stop();
  const missedSince = patient.nextTickAt;
  const at = missedSince + 2000;
  await sleep(at + 11_000 - Date.now());

  await Promise.all([inProcess(['spawn-admission']), inProcess(['spawn-admission'])]);

  const nextTickAt = missedSince + 60_000;
  await expect.poll(patient.read).toMatchObject({ lastTick: { at, missedSince, outcome: 'started' }, nextTickAt });
  await expect.poll(strict.read).toMatchObject({ lastTick: { at, outcome: 'skipped', code: 'too_late' }, nextTickAt });
  expect([await patient.ticks(), await strict.ticks()]).toEqual([[at], []]);
});

test('a lost job scheduler is made again, and a tick waits for a full Redis to have room', async () => {
  const { inProcess, schedule, queue, redis, api } = await worldWithoutAdmission();
  const { store } = await inProcess(['spawn-admission']);
  const { ticks, read } = await schedule('* * * * * *');
  await expect.poll(() => queue.getJobSchedulersCount()).toBe(1);
  await queue.pause();
  await queue.obliterate({ force: true });
  await expect.poll(() => queue.getJobSchedulersCount()).toBe(1);

  await redis.setrange('ballast', 30_000_000, 'x');
  await redis.config('SET', 'maxmemory', '20mb');
  await expect.poll(() => store.fleet.memory.isFull).toBe(true);
  const before = await ticks();
  const refused = await api.request('POST', '/v1/schedules', { cron: '@daily', spawn: { task: 'Tick' } });
  expect(refused.body.code).toBe('store_full');
  // Longer than a tick is left to its job.
  await sleep(8000);
  expect(await ticks()).toEqual(before);
  await redis.del('ballast');

  await expect.poll(async () => (await ticks()).length).toBeGreaterThan(before.length + 2);
  const [resumed, next] = (await ticks()).slice(before.length);
  expect(resumed - before.at(-1)).toBeGreaterThan(7000);
  expect(next - resumed).toBe(1000);
  expect((await read()).lastTick.outcome).toBe('started');
});

test('an idempotency key outlasts its usual time for as long as its schedule, or its wait for startAt', async () => {
  const { api } = await startWorld({ config: { session: { retentionDays: 1 / 86_400 } } });
  const post = (path, body) => api.request('POST', path, body, { 'idempotency-key': path });
  const [yearly, later] = [
    { cron: '@yearly', spawn: { task: 'Rare' } },
    { task: 'Later', startAt: Date.now() + 3600_000 },
  ];
  const both = async () => [(await post('/v1/schedules', yearly)).body, (await post('/v1/spawns', later)).body];
  const first = await both();
  await sleep(2000);
  expect(await both()).toEqual(first);
  await sleep(2000);
  expect((await post('/v1/schedules', { ...yearly, cron: '@daily' })).status).toBe(409);
});
