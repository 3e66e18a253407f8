import { expect, test } from 'vitest';
import { priced, replyCounted } from '../support/billing.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { startWorld } from '../support/world.ts';

const tomorrow = () => new Date().setUTCHours(24, 0, 0, 0);

test('200 runs on two executors keep within a daily cap, use most of it, and warn once', async (context) => {
  const world = await startWorld({ config: { ...priced, budgets: { warnings: { deliverTo: { queue: 'ops' } } } } });
  const { api, model } = world;
  await world.inProcess(['run-executor']);
  const warnings = world.consumer('ops');
  const acme = await world.as('acme', { budget: { usd: 2, per: 'day' } });
  const admitted = Promise.withResolvers();
  let billed = 0;
  model.on('Work', async (call) => {
    await admitted.promise;
    billed += replyCounted(call, 1000, tool('ls')).usd;
  });

  const receipts = await Promise.all(Array.from({ length: 200 }, () => acme.spawn('Work')));
  admitted.resolve();
  const runs = await Promise.all(receipts.map(({ runId }) => acme.ended(runId)));

  await context.annotate(`$${billed.toFixed(3)} of $2`);
  expect(billed).toBeLessThanOrEqual(2);
  expect(billed).toBeGreaterThan(1.9);
  const error = `The daily budget of $2 for acme has too little left for a model call. It resets at ${new Date(tomorrow()).toISOString().slice(0, 10)}T00:00:00Z.`;
  for (const run of runs) expect(run).toMatchObject({ status: 'failed', code: 'budget_exceeded', error });
  for (const [path, body] of Object.entries({ spawns: { task: 'More' }, sessions: { message: 'More' } }))
    expect(await acme.request('POST', `/v1/${path}`, body)).toMatchObject({ status: 403, body: { error } });
  const warning = await warnings.until({ type: 'budget_warning', principal: 'acme', resetsAt: tomorrow() });
  expect(warning.spent.usd).toBeGreaterThanOrEqual(1.6);
  expect(warnings.received).toHaveLength(1);

  await acme.ok('DELETE', `/v1/runs/${runs.find(({ usage }) => usage.usd > 0).runId}`);
  const state = await acme.ok('GET', '/v1/principals/acme/budget');
  expect(state).toMatchObject({
    spent: { usd: expect.closeTo(billed, 6) },
    left: { usd: expect.closeTo(2 - billed, 6) },
    reserved: { tokens: 0, usd: 0 },
    usedUp: true,
  });
  expect(await api.ok('GET', '/v1/principals/acme/budget')).toEqual(state);
  const other = await world.as('other');
  expect((await other.request('GET', '/v1/principals/acme/budget')).status).toBe(403);
  expect(await other.ok('GET', '/v1/principals/other/budget')).toEqual({ principal: 'other' });
});

test('a cap that is set or raised holds for what is under way and for retries, and counts what went before', async () => {
  const { api, model, as, consumer } = await startWorld({ config: priced });
  const acme = await as('acme', { deliverTo: { queue: 'results' } });
  const results = consumer('results');
  const cap = (tokens) => api.ok('PATCH', '/v1/principals/acme', { budget: { tokens, per: 'month' } });
  const { runId } = await acme.spawn('Lead', { deliverTo: { queue: 'results' } });
  (await model.next('Lead')).reply(tool('ls'), { usage: [100, 900] });
  const uncapped = await model.next('Lead');

  await cap(100_000);
  expect(await acme.ok('GET', '/v1/principals/acme/budget')).toMatchObject({ left: { tokens: 99_000 } });
  uncapped.reply(spawn('Help'), yieldTurn(), { usage: [0, 0] });
  (await model.next('Help')).reply(tool('ls'), { usage: [83_000, 1000] });
  // The warning of a child goes where its tree's result does.
  await results.until({ type: 'budget_warning', left: { tokens: 15_000 } });
  const last = await model.next('Lead');
  expect(last.results).toMatchObject([{ error: expect.stringContaining('monthly budget') }]);

  await cap(200_000);
  last.reply(tool('ls'), { usage: [20_000, 100] });
  (await model.next('Lead')).reply(tool('ls'), { usage: [90_000, 100] });
  expect(await acme.ended(runId)).toMatchObject({ error: expect.stringContaining('monthly budget of 200000 tokens') });
  expect(await acme.request('POST', `/v1/runs/${runId}/retry`)).toMatchObject({ body: { code: 'budget_exceeded' } });

  await cap(1e6);
  const retry = await acme.ok('POST', `/v1/runs/${runId}/retry`);
  (await model.next('Lead')).reply('Done');
  expect(await acme.ended(retry.runId)).toMatchObject({ status: 'done' });
});

test('a task too large for the cap shuts out no other, and a dollar cap needs a price', async () => {
  const { model, as } = await startWorld({ config: priced });
  const acme = await as('acme', { budget: { tokens: 20_000, usd: 5, per: 'day' } });
  model.on('Small', (call) => call.reply('Done'));

  expect(await acme.ended((await acme.spawn('word '.repeat(20_000))).runId)).toMatchObject({ code: 'budget_exceeded' });
  expect(await acme.ended((await acme.spawn('Small')).runId)).toMatchObject({ status: 'done' });
  const refused = await acme.request('POST', '/v1/spawns', { task: 'Small', model: 'local/other' });
  expect(refused.body).toMatchObject({ code: 'unpriced_model' });
});
