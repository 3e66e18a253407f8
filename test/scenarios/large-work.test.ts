// Memory is bounded in bytes. test/memory has the cases that need a process with a small heap.
import { Queue, Worker } from 'bullmq';
import { expect, onTestFinished, test } from 'vitest';
import { long } from '../support/long-text.ts';
import { spawn, yieldTurn } from '../support/model.ts';
import { startWorld } from '../support/world.ts';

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

test('unread messages are bounded in bytes, and reading them makes room', async () => {
  const { api, model } = await startWorld();
  const { sessionKey, runId } = await api.start('Lead');
  const first = await model.next();
  const send = (message) => api.request('POST', `/v1/sessions/${sessionKey}/messages`, { message });
  for (let n = 0; n < 3; n++) expect((await send(long('Steer', 3_000_000))).body).toMatchObject({ runId });

  expect((await send('One more')).body).toMatchObject({ code: 'queue_full' });

  model.on('', (call) => call.reply('Done.'));
  first.reply('Done.');
  await api.ended(runId);
  expect((await send('One more')).status).toBe(202);
});
