// A provider's trouble is a wait, and a request's own fault is not.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { isHealthCheck, spawn, yieldTurn } from '../support/model.ts';
import { allDone, spawnMany, to, untilWaiting, withFallback } from '../support/provider-trouble.ts';
import { allBut, prepareWorld, startWorld } from '../support/world.ts';

const always = () => true;
const TROUBLES = [
  ['outage', 503, 'Overloaded'],
  ['outage', 500, 'Internal error'],
  ['key', 401, 'The key has expired'],
  ['key', 403, 'This key was reported as leaked'],
  ['quota', 429, 'insufficient_quota'],
];

describe.each(TROUBLES)('%s (%i)', (cause, status, message) => {
  test('parks runs with the reason, in no slot and on no clock, until it is over', async () => {
    const { api, model } = await startWorld({
      config: (places) => ({ ...withFallback(places), executor: { slots: 4 } }),
    });
    model.on(to('scripted'), (call) => call.fail(status, message));
    model.on(to('spare'), (call) => call.reply('From the spare'));

    const receipts = await spawnMany(api, 20, { agentId: 'alone', runTimeoutSeconds: 1 });

    const wait = { cause, reason: expect.stringContaining(message) };
    await api.reaches(receipts.at(-1).runId, { status: 'waiting', waitingFor: 'provider', wait });
    expect((await api.ok('GET', '/v1/fleet')).providers).toMatchObject([{ model: 'local/scripted', ...wait }]);
    expect(await api.ended((await api.spawn('Work')).runId)).toMatchObject({ result: 'From the spare' });
    expect(model.calls(to('scripted')).length).toBeLessThan(20);
    model.on(to('scripted'), (call) => call.reply('Done'));
    await allDone(api, receipts);
  });
});

test('a run that is woken to probe its provider is not shown as queued', async () => {
  const { api, model } = await startWorld();
  model.on(always, (call) => call.fail(401, 'Expired'));
  const { runId } = await api.spawn('Work');
  await api.reaches(runId, { waitingFor: 'provider' });

  const [shown, callsBefore] = [new Set(), model.calls().length];
  const look = async () => {
    const [{ status, wait }] = (await api.ok('GET', '/v1/runs')).runs;
    // It is running while it makes the call.
    if (status !== 'running') shown.add(`${status} ${wait?.cause}`);
    return model.calls().length;
  };
  await expect.poll(look).toBeGreaterThan(callsBefore);
  expect([...shown]).toEqual(['waiting key']);
});

test('a key that is replaced lets the waiting runs go on, and so does a fallback that is added', async () => {
  const { model, inProcess, ...places } = await prepareWorld();
  const { api } = await inProcess(allBut('run-executor'));
  const keyed = (apiKey) => ({ models: { providers: { local: { apiKey } } } });
  // The pause would outlast the test.
  const expired = (call) => call.fail(401, 'Expired', { 'retry-after': '1800' });
  model.on(always, (call) => (call.headers.authorization === 'Bearer old-key' ? expired(call) : call.reply('Done')));
  const first = await inProcess(['run-executor'], keyed('old-key'));
  // A child's fallbacks are settled at its spawn, and a conversation's are not.
  const falling = await Promise.all([1, 2, 3].map(() => api.start('Work')));
  const waiting = await spawnMany(api, 3);
  await untilWaiting(api, 6);
  await first.stop();

  const config = withFallback({ ...places, model });
  config.models.providers.local = { apiKey: 'old-key' };
  const second = await inProcess(['run-executor'], config);
  await allDone(api, falling);
  await untilWaiting(api, 3);
  await second.stop();

  await inProcess(['run-executor'], keyed('new-key'));
  await allDone(api, waiting);
});

test('a parent and its child wait out a server that has gone, through a restart', async () => {
  const { model, launch } = await prepareWorld();
  const first = await launch();
  const { runId } = await first.api.start('Lead');
  (await model.next('Lead')).reply(spawn('Child'), yieldTurn());
  const child = await model.next('Child');
  model.on(always, (call) => call.cut());
  child.cut();
  await expect
    .poll(async () => (await first.api.ok('GET', '/v1/fleet')).providers)
    .toMatchObject([{ cause: 'outage' }]);
  await first.kill();

  model.on(always, (call) => call.reply(call.results[0]?.result ?? 'From the child'));
  const { api } = await launch();

  expect(await api.ended(runId)).toMatchObject({ status: 'done', result: 'From the child' });
});

test('a fallback that rejects the request does not fail a run whose own model is only down', async () => {
  const { api, model } = await startWorld({ config: withFallback });
  model.on(to('scripted'), (call) => call.fail(503));
  model.on(to('spare'), (call) => call.fail(404, 'No such model'));
  const receipt = await api.spawn('Work');
  await api.reaches(receipt.runId, { waitingFor: 'provider', wait: { cause: 'outage' } });

  model.on(to('scripted'), (call) => call.reply('Done'));

  await allDone(api, [receipt]);
  expect(model.calls(to('spare'))).toHaveLength(1);
});

test('nor does one that its budget cannot pay for', async () => {
  const priced = (id, price) => ({ models: [{ id, cost: { input: price, output: price } }] });
  const config = (places) => {
    const { models, agents } = withFallback(places);
    const spare = { ...models.providers.spare, ...priced('spare', 1000) };
    return { agents, models: { providers: { local: priced('scripted', 1), spare } } };
  };
  const { api, model } = await startWorld({ config });
  model.on(always, (call) => call.fail(503));
  const receipt = await api.spawn('Work', { budget: { usd: 0.1 } });
  await api.reaches(receipt.runId, { waitingFor: 'provider' });

  model.on(always, (call) => call.reply('Done'));

  await allDone(api, [receipt]);
  expect(model.calls(to('spare'))).toEqual([]);
});

test('asking a slow provider whether it is up spends none of the timeout', async () => {
  const { api, model } = await startWorld();
  // The check must outlast the run's timeout.
  model.on(isHealthCheck, (call) => sleep(2000).then(() => call.reply('OK')));
  const { runId } = await api.spawn('Work', { runTimeoutSeconds: 2 });
  for (let tries = 0; tries < 2; tries++) (await model.next()).fail(500);
  model.on('Work', (call) => call.reply('Done'));

  expect(await api.ended(runId)).toMatchObject({ status: 'done' });
});

test('a run fails with the reason once it has waited for maxWaitSeconds', async () => {
  const { api, model } = await startWorld({ config: { models: { retry: { maxWaitSeconds: 1 } } } });
  model.on(always, (call) => call.fail(401, 'Expired'));

  expect(await api.ended((await api.spawn('Work')).runId)).toMatchObject({
    code: 'model_unavailable',
    error: expect.stringMatching(/waited 1 s.*rejects the key: Expired/),
  });
});

describe('a request that fails while others are answered', () => {
  test('once is made again, and only the answer is charged', async () => {
    const { api, model } = await startWorld();
    const { runId } = await api.start('Work');
    (await model.next()).fail(503);
    (await model.next()).reply('Done', { usage: [70, 7] });

    const usage = { totalTokens: 77 };
    expect(await api.ended(runId)).toMatchObject({
      status: 'done',
      result: 'Done',
      usage,
      treeUsage: { ...usage, unknownTokens: 0 },
    });
  });

  test('every time is no outage: it goes to the fallback, and then fails with what each said', async () => {
    const { api, model } = await startWorld({ config: withFallback });
    model.on('Work', (call) => call.fail(500, `${call.body.model} cannot`));

    const { code, error } = await api.ended((await api.start('Work')).runId);

    const tried = model.calls().map(({ body }) => body.model);
    expect(tried).toEqual([...Array(6).fill('scripted'), ...Array(6).fill('spare')]);
    expect(code).toBe('model_unavailable');
    expect(error).toMatch(/scripted cannot.*spare cannot/);
    expect((await api.ok('GET', '/v1/fleet')).providers).toEqual([]);
  });

  test('with 503 is not blamed, however often', async () => {
    const { api, model } = await startWorld();
    const { runId } = await api.start('Work');
    for (let tries = 0; tries < 10; tries++) (await model.next()).fail(503);
    (await model.next()).reply('Done');

    expect(await api.ended(runId)).toMatchObject({ status: 'done' });
  });

  test("never falls back to a model that the run's principal may not use", async () => {
    const { as, model } = await startWorld({ config: withFallback });
    const guest = await as('guest', { models: ['local/*'] });
    model.on('Work', (call) => call.fail(500));

    expect(await guest.ended((await guest.spawn('Work')).runId)).toMatchObject({ code: 'model_unavailable' });
    expect(model.calls(to('spare'))).toEqual([]);
  });

  test.each([
    [400, 'That will never do'],
    [404, 'No such model'],
    [403, 'Your input was flagged'],
    [400, 'Cannot parse "my invalid api key, my insufficient_quota"'],
  ])("with %i %j fails at once with the provider's message, and holds no other run up", async (status, message) => {
    const { api, model } = await startWorld({ config: withFallback });
    model.on('Work', (call) => call.fail(status, message));

    const failure = { status: 'failed', code: 'model_error', error: expect.stringContaining(message) };
    expect(await api.ended((await api.start('Work')).runId)).toMatchObject(failure);
    expect(model.calls()).toHaveLength(1);
    expect((await api.ok('GET', '/v1/fleet')).providers).toEqual([]);
  });
});
