// Memory is bounded in bytes. `npm run bench -- memory` has the same cases at full size.
import { request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue, Worker } from 'bullmq';
import { expect, onTestFinished, test } from 'vitest';
import { apiAt } from '../support/api.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { allBut, prepareWorld, startWorld } from '../support/world.ts';

const SMALL_HEAP = { env: { NODE_OPTIONS: '--max-old-space-size=512' } };
const HUGE_WINDOW = {
  config: {
    models: { providers: { local: { models: [{ id: 'scripted', contextWindow: 10_000_000, maxTokens: 4096 }] } } },
  },
};

const long = (name, chars = 300_000) => `${name} ${'x'.repeat(chars)} end of ${name}`;

/** How many bytes Redis sends while `act` runs. */
async function bytesRead(redis, act) {
  const sent = async () => Number(/total_net_output_bytes:(\d+)/.exec(await redis.info('stats'))[1]);
  const before = await sent();
  await act();
  return (await sent()) - before;
}

test('lists read no long task, result or metadata, and whoever needs one gets all of it', async () => {
  const { api, model, redis, consumer } = await startWorld();
  const metadata = long('metadata', 60_000);
  const [task, result] = [long('Task'), long('Result')];
  model.on('Task', (call) => call.reply(call.task === task ? result : 'The task was cut.'));
  model.on('Lead', (call) =>
    call.step === 0 ? call.reply(spawn(task, { taskName: 'child' }), yieldTurn()) : call.reply('Done.'),
  );
  const lead = await api.start('Lead');
  const { runId } = await api.spawn(task, { metadata, deliverTo: { queue: 'results' } });
  expect(await consumer('results').until({ runId })).toMatchObject({ result, metadata });
  await api.ended(lead.runId);
  await api.reaches(runId, { result, deliveryStatus: 'delivered' });

  const read = await bytesRead(redis, async () => {
    expect((await api.ok('GET', '/v1/runs')).runs).toHaveLength(3);
    expect((await api.tool(lead.sessionKey, 'subagents', { action: 'list' })).tasks).toHaveLength(1);
    await api.ok('GET', '/v1/fleet/activity');
  });

  expect(read).toBeLessThan(metadata.length);
  expect(await api.tool(lead.sessionKey, 'subagents', { action: 'result', target: 'child' })).toMatchObject({
    totalChars: result.length,
  });
});

test('the retry of a run that never started has its whole long task', async () => {
  const { api, model } = await startWorld();
  const { sessionKey } = await api.start('First');
  const first = await model.next('First');
  const message = long('Second');
  const { runId } = await api.send(sessionKey, message, { queueMode: 'followup' });
  await api.cancel(runId);

  await api.ok('POST', `/v1/runs/${runId}/retry`, {});
  first.reply('Done.');

  expect((await model.next()).said.at(-1).endsWith(message)).toBe(true);
});

test('a stream that is not read holds about one event and misses none, and a history comes in pages of bytes', async () => {
  const { api, model } = await startWorld();
  model.on('', (call) => call.reply('Done.'));
  const { sessionKey } = await api.ok('POST', '/v1/sessions', {});
  const stalled = await api.events(sessionKey);
  const messages = Array.from({ length: 8 }, (_, place) => long(`Message ${place}`, 1_500_000));
  // Too long for the model, so each run fails as soon as its message is in the transcript.
  for (const message of messages) await api.ended((await api.send(sessionKey, message)).runId);

  expect((await api.metrics()).brood_http_unsent_bytes).toBeLessThan(2_000_000);
  await stalled.until(({ message }) => message?.text === messages.at(-1));
  const textsOf = (list) => list.filter((message) => message?.kind === 'message').map(({ text }) => text.slice(-9));
  const expected = messages.map((text) => text.slice(-9));
  expect(textsOf(stalled.seen.map(({ message }) => message))).toEqual(expected);
  stalled.close();

  const history = (query = '') => api.ok('GET', `/v1/sessions/${sessionKey}/history${query}`);
  const last = await history();
  expect(textsOf(last.messages)).toEqual(expected.slice(-3));
  expect(textsOf((await history(`?before=${last.nextBefore}`)).messages)).toEqual(expected.slice(-6, -3));
});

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

test('admission takes only a few large jobs at a time, and all of them in the end', async () => {
  const { launch, producer, redis } = await prepareWorld();
  const { queue } = await producer();
  await queue.addBulk(Array.from({ length: 8 }, () => ({ name: 'spawn', data: { task: long('Task', 3_500_000) } })));

  await launch('spawn-admission', SMALL_HEAP);

  await expect.poll(() => queue.getCompletedCount()).toBe(8);
  const events = (await redis.xrange('bull:brood-spawn:events', '-', '+')).map(([, [, event]]) => event);
  expect(events.slice(0, events.indexOf('completed')).filter((event) => event === 'active')).toHaveLength(3);
});

test('a stock worker leaves no old result behind, unless it failed on that one', async () => {
  const { api, model, redis: connection } = await startWorld();
  model.on('', (call) => call.reply('Done.'));
  const queue = new Queue('results', { connection });
  const worker = new Worker('results', async ({ data }) => void expect(data.task).not.toBe('Refused'), { connection });
  onTestFinished(() => Promise.all([worker.close(true), queue.close()]));
  const tasksIn = async (state) => (await queue.getJobs([state])).map(({ data }) => data.task);
  for (const task of ['Old', 'Refused']) await api.spawn(task, { deliverTo: { queue: 'results' } });
  await expect.poll(() => queue.getJobCounts('completed', 'failed')).toEqual({ completed: 1, failed: 1 });
  for (const key of ['bull:results:completed', 'bull:results:failed'])
    await connection.zincrby(key, -2 * 3600_000, (await connection.zrange(key, 0, 0))[0]);

  await api.spawn('New', { deliverTo: { queue: 'results' } });

  await expect.poll(() => tasksIn('completed')).toEqual(['New']);
  expect(await tasksIn('failed')).toEqual(['Refused']);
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

test('turns that turn out to be large go back in line, and all finish', async () => {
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
