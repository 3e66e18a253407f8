// Tools that a stock BullMQ worker answers, as the producer's Redis user.
import { EventEmitter, on } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Queue, Worker } from 'bullmq';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { PrivateRedis } from '../../packages/cli/src/redis/private-redis.ts';
import { lead } from '../support/delegation.ts';
import { moved } from '../support/history.ts';
import { tool, yieldTurn } from '../support/model.ts';
import { startParent } from '../support/spawning.ts';
import { heard, step } from '../support/steering.ts';
import { allBut, prepareWorld } from '../support/world.ts';

let dir: string;
let server: PrivateRedis;
beforeAll(async () => {
  dir = await mkdtemp(join(tmpdir(), 'brood-tools-'));
  server = await PrivateRedis.join(dir);
});
afterAll(async () => {
  await server.leave();
  await rm(dir, { recursive: true });
});

const parameters = { type: 'object', properties: { id: { type: 'integer' } }, required: ['id'] };
const queueTools = {
  lookup: { description: 'Looks an order up.', queue: 'orders', parameters },
  hurried: { description: 'Gives up soon.', queue: 'orders', timeoutSeconds: 1 },
  draw: { description: 'Draws a picture.', queue: 'orders', detached: true },
  broken: { description: 'Has a bad schema.', queue: 'orders', parameters: { type: 'object', required: 1 } },
};
const lookup = (id) => tool('lookup', { id });
const REMOVING = { removeOnComplete: { count: 0 }, removeOnFail: { count: 0 } };
const WAITING = { status: 'waiting' };

async function prepare(config = {}) {
  const channels = { chat: { deliverTo: { queue: 'chat-out' } } };
  const world = await prepareWorld({ redisUrl: server.url('default'), config: { queueTools, channels, ...config } });
  const connection = { url: server.url('producer') };
  const queue = new Queue('orders', { connection });
  onTestFinished(() => queue.close());
  await world.redis.call('ACL', 'LOG', 'RESET');

  /** `next` gives a job that the worker is working on, with `resolve` and `reject` to end it. */
  function work(options = {}) {
    const arrivals = new EventEmitter();
    const arrived = on(arrivals, 'job');
    const jobs = [];
    const take = ({ id, name, data }) =>
      new Promise((resolve, reject) => {
        jobs.push(id);
        arrivals.emit('job', { id, name, data, resolve, reject });
      });
    const worker = new Worker('orders', take, { connection, concurrency: 50, ...options });
    onTestFinished(() => worker.close(true));
    return { jobs, next: async () => (await arrived.next()).value[0] };
  }

  /** A call's keys all hold its id, which starts with its run's. */
  async function nothingIsLeft() {
    const patterns = ['bull:orders:*-*-*', 'bull:brood-tool-results:*-*-*', '{brood}:tool-job:*'];
    await expect.poll(async () => (await Promise.all(patterns.map((one) => world.redis.keys(one)))).flat()).toEqual([]);
    expect((await world.redis.call('ACL', 'LOG')).filter((entry) => !entry.includes('client|setinfo'))).toEqual([]);
  }
  const queued = (count) => expect.poll(() => queue.getWaitingCount()).toBe(count);
  return { ...world, queue, work, queued, nothingIsLeft };
}

async function start(config) {
  const world = await prepare(config);
  const brood = await world.inProcess();
  return { ...world, brood, api: brood.api };
}

test('a worker that removes its jobs answers and fails a child’s calls, in any order', async () => {
  const world = await start();
  const worker = world.work(REMOVING);
  const child = await (await startParent(world)).child();

  const next = step(world.model, child.call, ...[0, 1, 2, 3, 4].map(lookup));
  const jobs = [];
  for (let taken = 0; taken < 5; taken++) {
    const job = await worker.next();
    jobs[job.data.args.id] = job;
  }
  const { runId, childSessionKey: sessionKey } = child;
  expect(jobs[0]).toMatchObject({ name: 'lookup', data: { callId: jobs[0].id, tool: 'lookup', runId, sessionKey } });
  jobs[4].resolve('x'.repeat(60_000));
  jobs[3].resolve();
  jobs[2].reject(new Error('No such order'));
  jobs[1].resolve('Отправлен');
  jobs[0].resolve({ total: 12 });

  expect((await next).toolResults).toEqual([
    { total: 12 },
    'Отправлен',
    expect.stringContaining('No such order'),
    null,
    expect.stringMatching(/x\n\[Cut at 50000 of 60000/),
  ]);
  await world.nothingIsLeft();
});

test('a worker with default options is left no jobs either', async () => {
  const world = await start();
  const worker = world.work();
  await lead(world, lookup(1), lookup(1));

  (await worker.next()).resolve('Shipped');
  (await worker.next()).reject(new Error('Lost'));

  expect((await world.model.next('Lead')).toolResults.sort()).toEqual(['Lost', 'Shipped']);
  await world.nothingIsLeft();
});

test('bad arguments, a bad schema and a denied tool make no job', async () => {
  const world = await start({ tools: { deny: ['draw'] } });
  const { calls } = await startParent(world);

  expect(await calls(lookup('one'), tool('lookup', '{"id'), tool('broken'), tool('draw'))).toMatchObject([
    { status: 'error', error: expect.stringMatching(/id.*integer/) },
    { status: 'error', error: expect.stringContaining('not valid JSON') },
    { status: 'error', error: expect.stringContaining('queueTools.broken.parameters') },
    { code: 'tool_not_allowed' },
  ]);
  await world.nothingIsLeft();
});

test('a call that times out is withdrawn, or if a worker has it, its late answer is ignored', async () => {
  const world = await start();
  const parent = await startParent(world);
  expect(await parent.calls(tool('hurried'))).toEqual([expect.stringMatching(/timed out. No worker.*"orders"/)]);
  await world.nothingIsLeft();

  const worker = world.work(REMOVING);
  expect(await parent.calls(tool('hurried'))).toEqual([expect.stringMatching(/timed out.*outcome is unknown/)]);
  (await worker.next()).resolve('Late');
  parent.call.reply('Done');
  expect(await world.api.ended(parent.runId)).toMatchObject({ status: 'done', result: 'Done' });
  await world.nothingIsLeft();
});

test('an answer that was given while Brood was down counts, though the deadline has passed since', async () => {
  const world = await start({ queueTools: { hurried: { ...queueTools.hurried, timeoutSeconds: 2 } } });
  await lead(world, tool('hurried'));
  const job = await world.work().next();
  await world.brood.stop();
  const answers = new Queue('brood-tool-results', { connection: world.redis });
  // So that the deadline is seen first.
  await answers.pause();
  job.resolve('In time');

  await world.inProcess();

  expect((await world.model.next('Lead')).toolResults).toEqual(['In time']);
  await world.nothingIsLeft();
});

test('a waiting call holds no executor slot, and a steer waits with it at no cost', async () => {
  const world = await start({ executor: { slots: 1 } });
  const { api, model, redis } = world;
  const { runId, sessionKey } = await lead(world, lookup(1));
  await world.queued(1);
  await api.send(sessionKey, 'Be brief');
  const version = async () => (await world.brood.store.records.run(runId)).version;
  model.on('Other', (call) => call.reply('Done'));
  const runAnother = async () =>
    expect(await api.ended((await api.start('Other')).runId)).toMatchObject({ status: 'done' });

  await runAnother();
  await api.reaches(runId, WAITING);
  const settled = await version();
  for (let round = 0; round < 3; round++) await runAnother();
  expect(await version()).toBe(settled);
  expect(await redis.llen('bull:orders:wait')).toBe(1);

  (await world.work().next()).resolve('Shipped');
  const next = await model.next('Lead');
  expect(next.toolResults).toEqual(['Shipped']);
  expect(next.said).toEqual(['Lead', 'Be brief']);
});

test('a turn with a live process waits in place, and keeps it', async () => {
  const world = await start({ agents: { defaults: { sandbox: { mode: 'off' } } } });
  const { calls } = await startParent(world);
  await calls(tool('exec', { command: 'sleep 600', background: true }));

  const answered = calls(lookup(1));
  (await world.work().next()).resolve('Shipped');

  expect(await answered).toEqual(['Shipped']);
  expect(JSON.stringify(await calls(tool('process', { action: 'list' })))).toContain('running');
});

test('a cancel withdraws a run’s calls', async () => {
  const world = await start();
  const { runId } = await lead(world, tool('draw'), lookup(1));
  await world.queued(2);

  await world.api.cancel(runId);

  await world.nothingIsLeft();
  await expect.poll(() => world.redis.keys(`{brood}:inbox:${runId}`)).toEqual([]);
  expect(world.model.calls()).toHaveLength(1);
});

test('a call is one job, though Brood is killed before it is queued, while it is worked on and after', async () => {
  const world = await prepare();
  const first = await world.inProcess(allBut('completion-announcer'));
  const { runId } = await lead({ ...world, api: first.api }, lookup(1));
  await first.api.reaches(runId, WAITING);
  await first.stop();
  const worker = world.work(REMOVING);

  const second = await world.launch();
  const job = await worker.next();
  await second.kill();
  job.resolve('Shipped');
  await expect.poll(() => world.queue.getJob(job.id)).toBeUndefined();
  await world.inProcess();

  expect((await world.model.next('Lead')).toolResults).toEqual(['Shipped']);
  await world.nothingIsLeft();
  expect(worker.jobs).toEqual([job.id]);
});

test('the answer of a tool that was taken out of the configuration meanwhile does not trap its run', async () => {
  const world = await start();
  const { runId } = await lead(world, lookup(1));
  const job = await world.work().next();
  await world.brood.stop();
  job.resolve('Shipped');
  world.model.on('Lead', (call) => call.reply(call.toolResults.includes('Shipped') ? 'It has shipped' : 'No idea'));

  const { api } = await world.inProcess(undefined, { tools: { deny: ['lookup'] } });

  await api.reaches(runId, { status: 'done', result: 'It has shipped' });
});

test('a detached tool’s result is a later turn, through a restart, and its channel is told', async () => {
  const world = await prepare();
  const { model } = world;
  const [out, worker, first] = [world.consumer('chat-out'), world.work(REMOVING), await world.launch()];
  const { runId } = await first.api.ok('POST', '/v1/channels/chat/messages', { message: 'Draw', sender: 'ada' });

  const started = await step(model, await model.next('Draw'), tool('draw'));
  const job = await worker.next();
  expect(started.toolResults).toMatchObject([{ status: 'started', callId: job.id }]);
  const yielded = await step(model, started, yieldTurn());
  expect(yielded.toolResults).toMatchObject([{ status: 'nothing_pending' }]);
  yielded.reply('NO_REPLY');
  await first.api.reaches(runId, WAITING);
  await out.until({ type: 'progress', runId, callId: job.id, tool: 'draw', status: 'running' });

  await first.kill();
  const { api } = await world.inProcess();
  job.resolve('heron.png');

  const later = await model.next('Draw');
  expect(later.said.at(-1)).toContain(JSON.stringify({ callId: job.id, tool: 'draw', result: 'heron.png' }));
  await out.until({ type: 'progress', callId: job.id, status: 'done', result: 'heron.png' });
  const again = await step(model, later, tool('draw'));
  const failing = await worker.next();
  failing.reject(new Error('Out of ink'));
  await out.until({ type: 'progress', callId: failing.id, status: 'failed', error: 'Out of ink' });
  const last = await step(model, again, 'One more is coming');
  expect(last.said.at(-1)).toContain('"error":"Out of ink"');
  last.reply('Here is one');
  expect(await api.ended(runId)).toMatchObject({ status: 'done', result: 'Here is one' });
  expect(worker.jobs).toHaveLength(2);
  await world.nothingIsLeft();
});

test('a detached result that outlives a failed root run starts a new one', async () => {
  const world = await start();
  const worker = world.work();
  const { runId } = await lead(world, tool('draw'));
  (await world.model.next('Lead')).fail(400);
  expect(await world.api.ended(runId)).toMatchObject({ status: 'failed' });

  (await worker.next()).resolve('heron.png');

  expect(heard(await world.model.next('Lead'))).toContain('heron.png');
});

test('a failed root run stays in Redis until its detached result has been handed on', async () => {
  const world = await start();
  const { api, model } = world;
  const worker = world.work();
  const { runId } = await lead(world, tool('draw'));
  (await model.next('Lead')).fail(400);
  await api.ended(runId);
  const later = await api.start('Later');
  (await model.next('Later')).reply('Done');
  await moved(world, later.runId);
  expect(await world.redis.exists(`{brood}:run:${runId}`)).toBe(1);

  (await worker.next()).resolve('heron.png');

  expect(heard(await model.next('Lead'))).toContain('heron.png');
  await moved(world, runId);
});
