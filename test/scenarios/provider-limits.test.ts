// Limits on calls: one that the operator sets, those that a provider states, and those that it does not.
import { describe, expect, test } from 'vitest';
import { tool } from '../support/model.ts';
import { allDone, spawnMany, to, untilWaiting, withFallback } from '../support/provider-trouble.ts';
import { allBut, prepareWorld, startWorld } from '../support/world.ts';

const limitedTo = (maxConcurrent) => ({ models: { providers: { local: { maxConcurrent } } } });

/** A world whose one permit is held by a call that has not been answered. */
async function busyWorld(config = {}) {
  const world = await startWorld({ config: { ...limitedTo(1), ...config } });
  const holder = await world.api.spawn('Hold');
  return { ...world, holder, holding: await world.model.next('Hold') };
}

describe('a limit on concurrent calls', () => {
  test('holds across the fleet, and is whole again after an executor dies with the permits', async () => {
    const { model, inProcess, launch } = await prepareWorld({ config: { ...limitedTo(4), executor: { slots: 10 } } });
    const { api } = await inProcess(allBut('run-executor'));
    const doomed = await launch('run-executor');
    const receipts = await spawnMany(api, 30);
    const nextFour = () => Promise.all([1, 2, 3, 4].map(() => model.next()));
    await nextFour();
    await Promise.all([1, 2, 3].map(() => inProcess(['run-executor'])));
    await untilWaiting(api, 26);
    expect(model.calls()).toHaveLength(4);

    await doomed.kill();
    const open = await nextFour();
    for (let answered = 0; answered < 30; answered++) {
      expect(model.calls().length - 4 - answered).toBeLessThanOrEqual(4);
      open.shift().reply('Done');
      if (answered < 26) open.push(await model.next());
    }

    await allDone(api, receipts);
  });

  test('charges nothing to a run that is cancelled while it waits, and leaves nothing of it behind', async () => {
    const { api, model, redis, holder } = await busyWorld();
    const waiter = await api.spawn('Wait');
    await api.reaches(waiter.runId, { waitingFor: 'provider', wait: { cause: 'busy' } });

    await api.cancel(waiter.runId);
    await api.cancel(holder.runId);

    expect(await api.ended(waiter.runId)).toMatchObject({
      status: 'cancelled',
      treeUsage: { totalTokens: 0, unknownTokens: 0 },
    });
    expect([...(await redis.keys('*provider-*')), ...(await redis.keys('*awaited*'))]).toEqual([]);
    const { runId } = await api.spawn('Next');
    (await model.next('Next')).reply('Done');
    expect(await api.ended(runId)).toMatchObject({ status: 'done' });
  });

  test('lets a message reach the call that has been waiting', async () => {
    const { api, model, holding } = await busyWorld();
    const { childSessionKey } = await api.spawn('Wait');
    await untilWaiting(api, 1);

    await api.send(childSessionKey, 'Be brief');
    holding.reply('Done');

    expect((await model.next('Wait')).said.join()).toContain('Be brief');
  });

  test('serves calls by priority, then principals in turn, each its oldest run first', async () => {
    const { api, model, as, holding } = await busyWorld();
    const [ann, bob] = [await as('ann'), await as('bob')];
    const spawns = [
      [api, 'later', 9],
      [ann, 'ann 1'],
      [ann, 'ann 2'],
      [ann, 'ann 3'],
      [api, 'soon', 2],
      [bob, 'bob 1'],
      [bob, 'bob 2'],
    ];
    const receipts = [];
    for (const [who, task, priority] of spawns)
      await untilWaiting(api, receipts.push(await who.spawn(task, { priority })));

    model.on(/./, (call) => call.reply('Done'));
    holding.reply('Done');

    await allDone(api, receipts);
    const order = model.calls().map(({ task }) => task);
    expect(order).toEqual(['Hold', 'ann 1', 'bob 1', 'ann 2', 'bob 2', 'ann 3', 'soon', 'later']);
  });

  test('keeps the background process of a run that has to wait', async () => {
    const { api, model } = await startWorld({ config: limitedTo(1) });
    const server = await api.spawn('Serve');
    const first = await model.next('Serve');
    await api.spawn('Hold');
    await untilWaiting(api, 1);
    first.reply(tool('exec', { command: 'sleep 600', background: true }));
    const holding = await model.next('Hold');
    await expect.poll(async () => (await api.ok('GET', '/v1/fleet')).providers).toMatchObject([{ waiting: 1 }]);

    holding.reply('Done');
    (await model.next('Serve')).reply(tool('process', { action: 'list' }));

    const last = await model.next('Serve');
    expect(JSON.stringify(last.toolResults)).toContain('running');
    last.reply('Done');
    await allDone(api, [server]);
  });
});

describe('a stated limit', () => {
  test('holds for every executor: those whose runs wait for a permit, and one that starts later', async () => {
    const { model, inProcess } = await prepareWorld({ config: { ...limitedTo(1), executor: { slots: 2 } } });
    const { api } = await inProcess();
    await inProcess(['run-executor']);
    const receipts = await spawnMany(api, 6);
    const first = await model.next();
    await untilWaiting(api, 5);
    const calledAt = [];
    model.on('Work', (call) => call.reply(`${calledAt.push(performance.now())}`));

    const refusedAt = performance.now();
    first.fail(429, 'Slow down', { 'retry-after': '1' });
    await inProcess(['run-executor']);

    await allDone(api, receipts);
    // A slow machine only makes the calls later. The margin is for the clock that the fleet shares.
    expect(Math.min(...calledAt) - refusedAt).toBeGreaterThan(900);
  });

  test('that is long sends this run and later ones to a fallback, and parks those that have none', async () => {
    const { api, model } = await startWorld({ config: withFallback });
    model.on(to('scripted'), (call) => call.fail(429, 'Come back later', { 'retry-after': '1800' }));
    model.on(to('spare'), (call) => call.reply('From the spare'));
    const start = async (agentId) => (await api.start('Work', { agentId })).runId;

    expect(await api.ended(await start('main'))).toMatchObject({ result: 'From the spare' });
    expect(await api.ended(await start('main'))).toMatchObject({ result: 'From the spare' });
    await api.reaches(await start('alone'), {
      waitingFor: 'provider',
      wait: { cause: 'rate_limit', reason: expect.stringContaining('Come back later') },
    });
    expect(model.calls(to('scripted'))).toHaveLength(1);
  });

  test('that an answer shows to be used up is not tried', async () => {
    const { api, model } = await startWorld();
    const headers = { 'x-ratelimit-remaining-requests': '0', 'x-ratelimit-reset-requests': '59s' };
    model.on('Work', (call) => call.withHeaders(headers).reply('Done'));
    await allDone(api, await spawnMany(api, 1));

    await api.reaches((await api.spawn('Work')).runId, { waitingFor: 'provider', wait: { cause: 'rate_limit' } });
    expect(model.calls()).toHaveLength(1);
  });
});

test('an unstated limit is learned by the whole fleet, and fails no run', async () => {
  const { model, inProcess } = await prepareWorld();
  const { api } = await inProcess();
  await inProcess(['run-executor']);
  let accepted = [];
  model.on('Work', (call) => {
    accepted = accepted.filter((at) => at > performance.now() - 1000);
    if (accepted.length >= 40) return call.fail(429, 'Too many requests');
    accepted.push(performance.now());
    call.reply('Done');
  });

  await allDone(api, await spawnMany(api, 120));

  // Even a run that is refused at first is seldom refused again.
  expect(model.calls().length).toBeLessThan(2 * 120);
});
