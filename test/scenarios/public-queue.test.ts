import { expect, test } from 'vitest';
import { allRuns, pauseChild } from '../support/delegation.ts';
import { webhookReceiver } from '../support/outside.ts';
import { startWorld } from '../support/world.ts';

const deliverTo = { queue: 'out' };

async function startQueues(options = {}) {
  const world = await startWorld(options);
  return { ...world, ...(await world.producer()), out: world.consumer('out') };
}

test('a delivery has the run’s fields as HTTP gives them, under an id that is also its job’s', async () => {
  const { api, model, redis, add, out } = await startQueues();
  const { runId } = await add('spawn', { task: 'Ann', label: null, deliverTo, metadata: { n: 1 } }, { jobId: 'a' });
  (await model.next('Ann')).reply('Done');

  const delivery = await out.until();

  await api.reaches(runId, { deliveryStatus: 'delivered' });
  const envelope = { type: 'completed', deliveryId: expect.any(String), metadata: { n: 1 }, idempotencyKey: 'a' };
  expect(delivery).toEqual({ ...envelope, ...(await api.run(runId)) });
  expect(await redis.exists(`bull:out:${delivery.deliveryId}`)).toBe(1);
});

test('send and cancel jobs resume and stop a producer’s runs', async () => {
  const world = await startQueues();
  const { model, add, out } = world;
  const { runId, childSessionKey: sessionKey } = await add('spawn', { task: 'Ann', deliverTo });
  await pauseChild(world, 'Ann');

  expect(await add('send', { sessionKey, message: 'Go on' })).toMatchObject({ runId, targetDisposition: 'resumed' });
  const resumed = await model.next('Ann');
  expect(resumed.said.at(-1)).toBe('Go on');
  expect(await add('cancel', { runId })).toMatchObject({ runId, status: 'cancelled' });

  await resumed.aborted;
  await out.until({ type: 'completed', runId, status: 'cancelled' });
});

test('a producer is not an admin', async () => {
  const { api, add, folder } = await startQueues();
  const { runId, childSessionKey: sessionKey } = await api.spawn('The admin’s');

  expect(await add('cancel', { runId })).toMatchObject({ code: 'not_found' });
  expect(await add('send', { sessionKey, message: 'Hello' })).toMatchObject({ code: 'not_found' });
  expect(await add('spawn', { task: 'Ann', cwd: folder })).toMatchObject({ status: 'forbidden' });
});

test('a job id stays an idempotency key after its job has been removed', async () => {
  const { api, queue, add, out } = await startQueues();
  const again = async (data) => {
    await queue.remove('ticket');
    // The queue's events still hold the earlier job's end, so this one's answer is read from the job.
    await queue.add('spawn', data, { jobId: 'ticket' });
    await expect.poll(() => queue.getJobState('ticket')).toBe('completed');
    return (await queue.getJob('ticket')).returnvalue;
  };
  const receipt = await add('spawn', { task: 'Ann', deliverTo }, { jobId: 'ticket' });

  expect(await again({ deliverTo, task: 'Ann' })).toEqual(receipt);
  for (const _ of [1, 2])
    expect(await again({ task: 'Bob', deliverTo })).toMatchObject({ code: 'idempotency_conflict' });

  expect(await allRuns(api)).toHaveLength(1);
  await api.cancel(receipt.runId);
  await out.until({ type: 'completed' });
  expect(out.received).toMatchObject([{ type: 'refused', code: 'idempotency_conflict' }, { type: 'completed' }]);
});

test('BullMQ’s counter ids are not idempotency keys', async () => {
  const { api, model, queue, redis, add, out } = await startQueues();
  model.on('Ann', (call) => call.reply('Done'));
  await add('spawn', { task: 'Ann', deliverTo });
  await queue.remove('1');
  await redis.del('bull:brood-spawn:id');

  expect((await queue.add('spawn', { task: 'Ann', deliverTo })).id).toBe('1');

  await expect.poll(() => out.received.length).toBe(2);
  expect(await allRuns(api)).toHaveLength(2);
  expect(out.received.filter((delivery) => 'idempotencyKey' in delivery)).toEqual([]);
});

test('a refused or malformed job names its field, is delivered if it can be, and harms nothing', async () => {
  const { api, model, queue, add, out } = await startQueues();
  const deep = JSON.parse(`${'['.repeat(100)}${']'.repeat(100)}`);
  const deliverable = [
    ['spawn', {}, 'task'],
    ['spawn', { task: ['a list'] }, 'task'],
    ['spawn', { task: 'Ann', runTimeoutSeconds: -1 }, 'runTimeoutSeconds'],
    ['spawn', { task: 'Ann', agentId: 'nobody' }, 'agentId'],
    ['spawn', { task: 'Ann', tasc: 'misspelt' }, 'tasc'],
    ['spawn', { task: 'Ann', outputSchema: deep }, 'data'],
    ['send', { message: 'To whom?' }, 'sessionKey'],
    ['cancel', { runId: 7 }, 'runId'],
    ['launch', { task: 'Ann' }, 'name'],
  ];
  const undeliverable = [
    ['just text', 'data'],
    [[1], 'data'],
    [{ task: 'Ann', deliverTo: 'out' }, 'deliverTo'],
    [{ task: 'Ann', deliverTo: { webhook: 'constructor' } }, 'deliverTo.webhook'],
    [{ task: 'Ann', deliverTo: { queue: 'brood-spawn' } }, 'deliverTo.queue'],
    [{ task: 'Ann', deliverTo: { queue: '{brood}:bull:run-executor' } }, 'deliverTo.queue'],
  ];

  for (const [data, field] of undeliverable) expect((await add('spawn', data)).error).toContain(field);
  for (const [n, [name, data, field]] of deliverable.entries()) {
    const refusal = await add(name, { ...data, deliverTo, metadata: n }, { jobId: `job-${n}`, attempts: 3 });
    expect(refusal.error).toContain(field);
    expect(await out.until({ metadata: n })).toMatchObject({ ...refusal, type: 'refused', idempotencyKey: `job-${n}` });
  }

  expect(await allRuns(api)).toEqual([]);
  expect(await queue.getJobCounts('failed', 'delayed')).toMatchObject({ failed: 0, delayed: 0 });
  await add('spawn', { task: 'Ann', deliverTo });
  (await model.next('Ann')).reply('Done');
  await out.until({ type: 'completed', result: 'Done' });
  expect(out.received).toHaveLength(deliverable.length + 1);
});

test('a job with default options outlasts a passing error of ours', async () => {
  const { redis, queue, add } = await startQueues();
  // A key of the wrong type makes the read of this principal's backlog fail.
  await redis.set('{brood}:backlog:queue', 'not a set');
  await redis.config('RESETSTAT');
  const receipt = add('spawn', { task: 'Ann' });
  await expect.poll(() => redis.info('errorstats')).toContain('WRONGTYPE');

  await redis.del('{brood}:backlog:queue');

  expect(await receipt).toMatchObject({ status: 'accepted' });
  expect(await queue.getFailedCount()).toBe(0);
});

test('a webhook that is down, then refuses, then accepts gets one signed delivery under one id', async () => {
  const hook = await webhookReceiver();
  const { api, model } = await startWorld({ config: { webhooks: { hook: hook.config } } });
  const { runId } = await api.spawn('Ann', { deliverTo: { webhook: 'hook' }, metadata: { n: 1 } });
  (await model.next('Ann')).reply('Ünïcode 完');
  const deliveryError = 'the webhook did not answer (ECONNREFUSED)';
  await api.reaches(runId, { status: 'done', deliveryStatus: 'pending', deliveryError });

  await hook.listen();
  const refused = await hook.next();
  refused.answer(307, { location: '/elsewhere' });
  const accepted = await hook.next();
  expect(await api.run(runId)).toMatchObject({ deliveryStatus: 'pending', deliveryError: 'the webhook answered 307' });
  accepted.answer(204);

  await api.reaches(runId, { deliveryStatus: 'delivered' });
  expect(accepted.id).toBe(refused.id);
  expect(accepted.payload).toEqual(refused.payload);
  const { deliveryAttempts, ...run } = await api.run(runId);
  expect(deliveryAttempts.latest.slice(-2).map(({ error }) => error)).toEqual(['the webhook answered 307', undefined]);
  expect(accepted.payload).toEqual({
    type: 'completed',
    deliveryId: accepted.id,
    metadata: { n: 1 },
    ...run,
  });
});

test('a delivery is kept for another try however many have failed', async () => {
  const hook = await webhookReceiver();
  await hook.listen();
  const { brood, redis } = await startWorld({ config: { webhooks: { hook: hook.config } } });
  const outbound = { id: 'old', to: { webhook: 'hook' }, type: 'refused', body: {}, attempts: 100_000 };
  await brood.store.transact(async (change) => change.add({ type: 'send', outbound }));

  (await hook.next()).answer(500);

  await expect.poll(() => brood.store.records.outbound('old')).toMatchObject({ attempts: 100_001 });
  const dueAt = Number(await redis.zscore('{brood}:timers:completion-announcer', 'deliver old'));
  expect(dueAt - brood.store.now()).toBeGreaterThan(0);
  expect(dueAt - brood.store.now()).toBeLessThanOrEqual(5 * 60_000);
});

test('over HTTP a repeated Idempotency-Key gets the first answer, and with another body 409', async () => {
  const { api, model, as } = await startWorld();
  const post = (path, body, key, client = api) => client.request('POST', path, body, { 'idempotency-key': key });
  const repeated = async (path, body, key) => {
    const [first, ...repeats] = await Promise.all([1, 2, 3].map(() => post(path, body, key)));
    for (const repeat of repeats) expect([repeat.status, repeat.body]).toEqual([first.status, first.body]);
    return first.body;
  };

  const { runId } = await repeated('/v1/spawns', { task: 'Ann' }, 'spawn');
  const { sessionKey } = await repeated('/v1/sessions', {}, 'create');
  await repeated(`/v1/sessions/${sessionKey}/messages`, { message: 'Lead', queueMode: 'followup' }, 'send');
  await repeated('/v1/tools/sessions_spawn', { sessionKey, args: { task: 'Bob' } }, 'tool');
  await repeated(`/v1/runs/${runId}/cancel`, undefined, 'cancel');

  expect((await allRuns(api)).map(({ task }) => task).sort()).toEqual(['Ann', 'Bob', 'Lead']);
  expect((await model.next('Lead')).said).toEqual(['Lead']);
  expect(await post('/v1/spawns', { task: 'Cy' }, 'spawn')).toMatchObject({
    status: 409,
    body: { code: 'idempotency_conflict' },
  });
  expect((await post('/v1/spawns', { task: 'Cy' }, 'spawn', await as('guest'))).status).toBe(202);
});
