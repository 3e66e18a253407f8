import { ADMIN } from '@brood/shared';
import { expect, onTestFinished, test } from 'vitest';
import { spawn, yieldTurn } from '../support/model.ts';
import { startDurableRedis } from '../support/redis.ts';
import { prepareWorld } from '../support/world.ts';

/** The services named in `apart` get a store of their own, as in another process. */
async function smallWorld(config = {}, apart = []) {
  const server = await startDurableRedis('--maxmemory', '8mb');
  onTestFinished(server.stop);
  const world = await prepareWorld({ redisUrl: server.url, config });
  const services = ['gateway', 'spawn-admission', 'run-executor', 'completion-announcer'];
  const others = await Promise.all(apart.map((name) => world.inProcess([name])));
  const brood = await world.inProcess(services.filter((name) => !apart.includes(name)));
  const isFull = (expected) =>
    expect.poll(() => [brood, ...others].every(({ store }) => store.fleet.memory.isFull === expected)).toBe(true);
  return { ...world, brood, api: brood.api, isFull };
}

test.each([
  ['in one process', []],
  ['apart', ['spawn-admission', 'run-executor']],
])('a full Redis refuses new work, finishes what it has accepted, and recovers: services %s', async (_, apart) => {
  const { api, model, redis, producer, consumer, isFull } = await smallWorld({}, apart);
  const { add, queue } = await producer();
  const lead = await api.spawn('Lead', { deliverTo: { queue: 'out' } });
  const [doomed, doomedByJob] = [await api.spawn('Doomed'), await add('spawn', { task: 'Doomed' })];
  const post = (key) => api.request('POST', '/v1/spawns', { task: 'Later' }, { 'idempotency-key': key });
  const earlier = await post('earlier');

  // Nearly full: producers can still add jobs.
  const used = Number(/used_memory:(\d+)/.exec(await redis.info('memory'))[1]);
  await redis.config('SET', 'maxmemory', '105000000');
  await redis.setrange('ballast', 98_000_000 - used, 'x');
  await isFull(true);
  const waiting = await queue.add('spawn', { task: 'Later' });
  expect(await add('cancel', { runId: doomedByJob.runId })).toMatchObject({ status: 'cancelled' });

  // Past the limit: Redis itself refuses every job.
  await redis.config('SET', 'maxmemory', '50mb');
  await expect(queue.add('spawn', { task: 'Never' })).rejects.toThrow('OOM');
  const refused = await post('key');
  expect(refused).toMatchObject({ status: 503, body: { code: 'store_full' } });
  expect(refused.headers.get('retry-after')).toBe('5');
  expect((await api.request('POST', '/v1/sessions', {})).body.code).toBe('store_full');
  expect((await post('earlier')).body).toEqual(earlier.body);

  expect(await api.cancel(doomed.runId)).toMatchObject({ status: 'cancelled' });
  await api.ok('DELETE', `/v1/sessions/${doomed.childSessionKey}`);
  (await model.next('Lead')).reply(spawn('Ann'), yieldTurn());
  (await model.next('Ann')).reply('Ann done');
  const woken = await model.next('Lead');
  woken.reply(woken.results[0].result);
  // No worker could take the result's job now, and it is added when there is room.
  await api.reaches(lead.runId, { status: 'done', deliveryError: expect.stringContaining('OOM') });
  expect(await waiting.isCompleted()).toBe(false);

  await redis.del('ballast');
  await isFull(false);
  expect((await post('key')).body).toMatchObject({ status: 'accepted' });
  await expect.poll(() => waiting.isCompleted()).toBe(true);
  expect(await consumer('out').until()).toMatchObject({ runId: lead.runId, result: 'Ann done' });
});

test('a late copy of a keyless request that was refused for lack of room is refused too', async () => {
  const { brood, redis, isFull } = await smallWorld();
  const idempotency = { key: 'made up by the gateway', chosen: false, keepMs: 60_000 };
  const action = { type: 'spawn', body: { task: 'Once' } };
  const ask = () => brood.store.admission.ask({ from: 'outside', principal: ADMIN, idempotency, action });

  await redis.config('SET', 'maxmemory', '1');
  await isFull(true);
  expect(await ask()).toMatchObject({ code: 'store_full' });
  await redis.config('SET', 'maxmemory', '0');
  await isFull(false);

  expect(await ask()).toMatchObject({ code: 'store_full' });
});

test('large results fill a small Redis, none is lost, and their move to the history database makes room again', async () => {
  const { api, model, isFull } = await smallWorld({
    agents: { defaults: { subagents: { maxConcurrent: 40 } } },
  });
  const large = 'x'.repeat(300_000);
  const receipts = await Promise.all(Array.from({ length: 30 }, () => api.spawn('Large')));
  for (const _ of receipts) (await model.next('Large')).reply(large);

  await isFull(true);
  expect((await api.request('POST', '/v1/spawns', { task: 'More' })).status).toBe(503);
  await isFull(false);

  await api.spawn('More');
  for (const { childSessionKey } of receipts) {
    const { messages } = await api.ok('GET', `/v1/sessions/${childSessionKey}/history`);
    expect(messages.at(-1).text).toHaveLength(large.length);
  }
});
