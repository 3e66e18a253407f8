// Trouble costs a bounded amount of work and log, however much waits behind it.
import { createServer } from 'node:http';
import { resolveConfig } from '@brood/shared';
import { Store } from '@brood/store';
import pino from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { start as startAnnouncer } from '../../services/completion-announcer/src/index.ts';
import { listening } from '../support/outside.ts';
import { startDurableRedis } from '../support/redis.ts';
import { prepareWorld } from '../support/world.ts';

/** A process's store, with the warnings and errors that it has logged. */
async function connect({ settings, folder, redisUrl, dataDir }) {
  const logged = [];
  const log = pino({ level: 'warn' }, { write: (line) => void logged.push(JSON.parse(line)) });
  const config = resolveConfig(settings, { env: {}, baseDir: folder });
  const store = await Store.connect({ url: redisUrl, log, name: 'test', config, dataDir });
  onTestFinished(() => store.close());
  return { store, log, config, logged };
}

const commit = (store, effects) => store.transact(async (change) => void effects.map((effect) => change.add(effect)));
const numbers = (count) => Array.from({ length: count }, (_, n) => n);

/** Makes every member of a sorted set of timers due, and has them fire. */
async function skipWait({ redis }, store, key) {
  await redis.zunionstore(`{brood}:${key}`, 1, `{brood}:${key}`, 'WEIGHTS', 0);
  await store.fleet.tick();
}

test('failing work items back off in no slot, behind new work and with one line of log, and are done in the end', async () => {
  const world = await prepareWorld();
  const { store, logged } = await connect(world);
  const [calls, done] = [[], new Set()];
  let [isBroken, slot] = [true, Promise.withResolvers()];
  const work = async ({ member }) => {
    calls.push(member);
    if (member === 'wake slow') await slot.promise;
    if (isBroken && member.startsWith('probe')) throw new Error('the disk is full');
    done.add(member);
  };
  const consumer = await store.consume('completion-announcer', { slots: 1, work });
  onTestFinished(() => consumer.stop());
  const retries = 'retries:completion-announcer';
  // A claim is released in Redis, and its retry set, a little after its work has ended.
  const isIdle = async () => !(await world.redis.exists('{brood}:held:completion-announcer'));
  const triedBy = (count) => expect.poll(async () => calls.length >= count && (await isIdle())).toBe(true);
  const workItem = (kind, id) => ({ type: 'enqueue', kind, id: String(id) });

  await commit(
    store,
    numbers(50).map((n) => workItem('probe', n)),
  );
  for (const round of [1, 2, 3, 4, 5]) {
    await triedBy(50 * round);
    await skipWait(world, store, retries);
  }
  await triedBy(300);
  await store.fleet.tick();
  const [, soonest] = await world.redis.zrange(`{brood}:${retries}`, 0, '0', 'WITHSCORES');
  expect(Number(soonest) - store.now()).toBeGreaterThan(5000);
  expect(logged).toMatchObject([{ err: { message: 'the disk is full' } }]);

  // A work item's own timer is not its retry, so dropping it drops nothing.
  await commit(store, [{ type: 'dropTimer', kind: 'probe', id: '0' }, workItem('wake', 'slow')]);
  await expect.poll(() => calls.at(-1)).toBe('wake slow');
  await skipWait(world, store, retries);
  await commit(store, [workItem('wake', 'late')]);
  isBroken = false;
  slot.resolve();

  await expect.poll(() => done.size).toBe(52);
  expect([...done].slice(0, 2)).toEqual(['wake slow', 'wake late']);
  expect(await world.redis.keys('{brood}:*:completion-announcer')).not.toContain(`{brood}:${retries}`);
});

/** An announcer, and a webhook that does what `answer` says: answers with a status, or with 0 hangs. */
async function startDelivering(answer) {
  const [requests, taken] = [[], new Set()];
  const server = createServer((request, response) => {
    const id = request.headers['webhook-id'];
    const status = answer(id);
    requests.push({ id, response });
    if (status === 200) taken.add(id);
    if (status) response.writeHead(status).end();
  });
  const hook = { url: `http://${await listening(server)}`, secret: `whsec_${btoa('s'.repeat(32))}` };
  const world = await prepareWorld({ config: { webhooks: { hook } } });
  const context = await connect(world);
  const announcer = await startAnnouncer({ ...context, metrics: { counter: () => ({ inc() {} }) } });
  onTestFinished(() => announcer.stop());
  const { store } = context;
  const send = (to, ids) =>
    commit(
      store,
      ids.map((id) => ({ type: 'send', outbound: { id, to, type: 'refused', body: {}, attempts: 0 } })),
    );
  const workItems = async () =>
    (await world.redis.zcard('{brood}:timers:completion-announcer')) +
    (await world.redis.zcard('{brood}:ready:completion-announcer'));
  const skipToProbe = () => skipWait(world, store, 'timers:completion-announcer');
  return { ...world, ...context, requests, taken, send, workItems, skipToProbe };
}

const BACKLOG = numbers(600).map((n) => `result-${n}`);

test('a webhook that hangs, then fails, gets probes for its backlog, holds up no queue, and catches up', async () => {
  let status = 0;
  const { requests, taken, logged, send, workItems, skipToProbe, consumer } = await startDelivering(() => status);
  await send({ webhook: 'hook' }, BACKLOG);
  await expect.poll(() => requests.length).toBe(128);
  await send({ queue: 'out' }, ['other']);
  await consumer('out').until({ deliveryId: 'other' });
  await expect.poll(workItems, { timeout: 5000 }).toBe(1);

  status = 503;
  for (const { response } of requests) response.destroy();
  await expect.poll(() => skipToProbe().then(() => requests.length)).toBeGreaterThan(128);
  expect(requests.length).toBeLessThan(140);
  expect(logged).toHaveLength(1);

  status = 200;
  await expect.poll(() => skipToProbe().then(() => taken.size)).toBeGreaterThan(0);
  await expect.poll(() => taken.size).toBe(BACKLOG.length);
});

test('a queue that cannot be written to keeps one timer for its backlog, and catches up', async () => {
  const { redis, logged, send, workItems, skipToProbe, store } = await startDelivering(() => 200);
  await redis.set('bull:out:id', 'not a number');
  await send({ queue: 'out' }, BACKLOG);
  await expect.poll(() => logged.length).toBeGreaterThan(0);
  await expect.poll(workItems, { timeout: 5000 }).toBeLessThan(6);
  expect(logged).toHaveLength(1);

  await redis.del('bull:out:id');
  const waiting = () => store.queues.public('out').getWaitingCount();
  await expect.poll(() => skipToProbe().then(waiting)).toBe(BACKLOG.length);
});

test('results that a webhook always refuses do not keep it from getting the others', async () => {
  const { taken, requests, send, skipToProbe } = await startDelivering((id) => (id === 'good' ? 200 : 400));
  await send({ webhook: 'hook' }, BACKLOG.slice(0, 50));
  await expect.poll(() => requests.length).toBeGreaterThanOrEqual(50);

  await send({ webhook: 'hook' }, ['good']);

  await expect.poll(() => skipToProbe().then(() => taken.size)).toBe(1);
  expect(requests.findIndex(({ id }) => id === 'good')).toBeLessThan(55);
});

test('requests to admission are not repeated while they wait or are in progress, and are once they are lost', async () => {
  const world = await prepareWorld();
  const [{ store: asker }, { store: busy }, { store: spare }] = await Promise.all([1, 2, 3].map(() => connect(world)));
  busy.fleet.ownServices.set('spawn-admission', new Set());
  await busy.fleet.tick();
  const jobs = async () => Number(await world.redis.get('{brood}:bull:spawn-admission-requests:id'));
  // Only the asker's sense of how long it has waited is moved on.
  let skippedMs = 0;
  const now = performance.now.bind(performance);
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => now() + skippedMs);
  onTestFinished(() => clock.mockRestore());
  const pass = async (seconds, ...stores) => {
    for (const _ of numbers(seconds)) {
      skippedMs += 1000;
      for (const { fleet } of [...stores, asker, asker]) await fleet.tick();
    }
  };

  const replies = Promise.all(numbers(100).map((n) => asker.admission.ask({ from: 'outside', n })));
  await pass(20, busy);
  expect(await jobs()).toBe(2);

  let inProgress = 0;
  const stop = busy.admission.serve(() => new Promise(() => inProgress++));
  await expect.poll(() => inProgress).toBe(100);
  await pass(20, busy);
  expect(await jobs()).toBe(2);

  // It stays in the fleet, so nothing announces the loss.
  await stop();
  onTestFinished(spare.admission.serve(async ({ n }) => n));
  await pass(7, busy);
  expect(await replies).toEqual(numbers(100));
  expect(await jobs()).toBe(4);
});

test('a heartbeat writes little to the append-only file, and no more in a large fleet', async () => {
  const server = await startDurableRedis('--appendfsync', 'no');
  onTestFinished(server.stop);
  const world = await prepareWorld({ redisUrl: server.url });
  const stores = (await Promise.all(numbers(20).map(() => connect(world)))).map(({ store }) => store);
  let beats = 0;
  for (const { fleet } of stores) fleet.on('tick', () => beats++);
  const size = async () => Number(/aof_current_size:(\d+)/.exec(await world.redis.info('persistence'))[1]);
  const before = await size();

  for (const _ of numbers(5)) await Promise.all(stores.map(({ fleet }) => fleet.tick()));

  expect(((await size()) - before) / beats).toBeLessThan(300);
  expect(Object.keys(stores[0].fleet.members)).toHaveLength(20);
});
