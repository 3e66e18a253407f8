import { describe, expect, test } from 'vitest';
import { priced, replyCounted, usdOf } from '../support/billing.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { prepareWorld, startWorld } from '../support/world.ts';

test('tokens and cost are recorded for each call, and summed for each run and its tree', async () => {
  const { api, model } = await startWorld({ config: priced });
  const { sessionKey, runId } = await api.start('Lead');
  (await model.next('Lead')).reply(spawn('Help'), yieldTurn(), { usage: [1000, 100] });
  (await model.next('Help')).reply('Helped', { usage: [300, 30] });
  (await model.next('Lead')).reply('Led', { usage: [2000, 200] });

  expect(await api.ended(runId)).toMatchObject({
    usage: { inputTokens: 3000, outputTokens: 300, usd: expect.closeTo(usdOf(3000, 300), 9) },
    treeUsage: { totalTokens: 3630, usd: expect.closeTo(usdOf(3300, 330), 9) },
  });
  expect((await api.history(sessionKey)).flatMap(({ usage }) => usage ?? [])).toMatchObject([
    { totalTokens: 1100, usd: expect.closeTo(usdOf(1000, 100), 9) },
    { totalTokens: 2200, usd: expect.closeTo(usdOf(2000, 200), 9) },
  ]);
});

test.for([
  ['tokens', 600_000],
  ['usd', 4],
])('fifty children on three executors keep within a budget in %s, and use most of it', async ([unit, cap], context) => {
  const subagents = { maxConcurrent: 50, maxChildrenPerAgent: 50 };
  const world = await prepareWorld({
    config: { ...priced, agents: { defaults: { subagents } }, executor: { slots: 20 } },
  });
  const { api } = await world.inProcess();
  await Promise.all([1, 2].map(() => world.inProcess(['run-executor'])));
  let spent = 0;
  const children = Array.from({ length: 50 }, (_, n) => spawn(`Dig ${n}`));
  world.model.on('Lead', (call) => {
    spent += replyCounted(call, 1500, ...(call.step === 0 ? [...children, yieldTurn()] : ['Led']))[unit];
  });
  world.model.on('Dig', (call) => {
    spent += replyCounted(call, 1500, 'So far', tool('ls'))[unit];
  });

  const { runId } = await api.start('Lead', { budget: { [unit]: cap } });
  const { treeUsage } = await api.ended(runId);

  const { runs } = await api.ok('GET', '/v1/runs');
  expect(runs.filter((run) => run.runId !== runId).map(({ code }) => code)).toEqual(Array(50).fill('budget_exceeded'));
  expect(unit === 'usd' ? treeUsage.usd : treeUsage.totalTokens).toBeCloseTo(spent, 6);
  expect(spent).toBeLessThanOrEqual(cap);
  expect(spent).toBeGreaterThan(0.95 * cap);
  await context.annotate(`${((100 * spent) / cap).toFixed(1)}% of the budget was used`);
});

test('a subtree that hits its own cap fails with its partial answer and no further call, and its parent goes on', async () => {
  const { api, model } = await startWorld();
  const { runId } = await api.start('Lead');
  (await model.next('Lead')).reply(spawn('Dig', { budget: { tokens: 20_000 } }), yieldTurn());
  (await model.next('Dig')).reply('Half way', spawn('Deeper', { budget: { tokens: 1e6 } }), yieldTurn());
  (await model.next('Deeper')).reply('A third', tool('ls'), { usage: [15_000, 4000] });

  const woken = await model.next('Lead');
  const { runs } = await api.ok('GET', '/v1/runs?status=failed');
  expect(await Promise.all(runs.map((run) => api.run(run.runId)))).toMatchObject([
    { code: 'budget_exceeded', error: 'Its budget of 20000 tokens is used up.', partialResult: 'A third' },
    { code: 'budget_exceeded', partialResult: 'Half way' },
  ]);
  woken.reply('Led');
  expect(await api.ended(runId)).toMatchObject({ status: 'done' });
  expect(model.calls(/Dig|Deeper/)).toHaveLength(2);
});

test("a call that only another's reservation blocks waits for it, in no slot", async () => {
  const { api, model } = await startWorld();
  const { runId } = await api.start('Lead', { budget: { tokens: 10_000 } });
  (await model.next('Lead')).reply(spawn('Dig 1'), spawn('Dig 2'), yieldTurn());

  const first = await model.next('Dig');
  const waiting = async () => (await api.ok('GET', '/v1/runs?status=waiting')).runs.map(({ waitingFor }) => waitingFor);
  await expect.poll(waiting).toEqual(['budget', 'results']);
  expect(model.calls('Dig')).toHaveLength(1);
  model.on(/Dig|Lead/, (call) => call.reply('Done'));
  first.reply('Done');

  expect(await api.ended(runId)).toMatchObject({ status: 'done' });
  expect(model.calls('Lead')[1].results).toMatchObject([{ status: 'done' }, { status: 'done' }]);
});

test('the last call gets only the output that is left, and a reply cut there is no answer', async () => {
  const { api, model } = await startWorld();
  const { runId } = await api.spawn('Write', { budget: { tokens: 3000 }, tools: { allow: ['read'] } });
  const { tokens } = replyCounted(await model.next(), 4096, 'Once upon a', { finish: 'length' });

  expect(tokens).toBeLessThanOrEqual(3000);
  expect(await api.ended(runId)).toMatchObject({ code: 'budget_exceeded', partialResult: 'Once upon a' });
});

test('a call that is lost in a crash is charged all that it had reserved', async () => {
  const { model, inProcess, launch } = await prepareWorld();
  const { api } = await inProcess(['gateway', 'spawn-admission', 'completion-announcer']);
  const doomed = await launch('run-executor');
  const { runId } = await api.start('Work');
  await model.next();

  await doomed.kill();
  await inProcess(['run-executor']);
  (await model.next()).reply('Done');

  const { usage, treeUsage } = await api.ended(runId);
  expect(usage.totalTokens).toBe(110);
  expect(treeUsage.totalTokens).toBe(110);
  expect(treeUsage.unknownTokens).toBeGreaterThan(4096);
});

test('a dollar cap is refused on a model without a price, however it comes to apply', async () => {
  const { api, model } = await startWorld({ config: priced });
  const budget = { usd: 1e300 };
  for (const [path, body] of Object.entries({ spawns: { task: 'Work' }, sessions: { message: 'Work' } })) {
    const refused = await api.request('POST', `/v1/${path}`, { ...body, model: 'local/other', budget });
    expect(refused).toMatchObject({ status: 400, body: { code: 'unpriced_model' } });
  }

  await api.start('Lead', { budget });
  (await model.next('Lead')).reply(spawn('Help', { model: 'local/other' }));
  expect((await model.next('Lead')).toolResults).toMatchObject([{ code: 'unpriced_model' }]);
});

test("a message's budget holds even when another run is under way", async () => {
  const { api, model } = await startWorld();
  const { sessionKey } = await api.start('Work');
  const first = await model.next();
  const { runId } = await api.send(sessionKey, 'And more', { budget: { tokens: 1 } });
  model.on('Work', (call) => call.reply('More'));
  first.reply('Done');

  expect(await api.ended(runId)).toMatchObject({ code: 'budget_exceeded' });
});

describe('the caps that every tree has', () => {
  test('when every child spawns five more, the tree stops at its cap on spawns, and says so', async () => {
    const { api, model } = await startWorld({ config: { budgets: { tree: { spawns: 40 } } } });
    const five = Array(5).fill(spawn('Multiply'));
    model.on('Multiply', (call) => (call.step === 0 ? call.reply(...five) : call.reply('Done')));

    expect(await api.ended((await api.start('Multiply')).runId)).toMatchObject({ status: 'done' });

    expect((await api.ok('GET', '/v1/runs')).runs).toHaveLength(41);
    expect(model.calls().flatMap(({ toolResults }) => toolResults)).toContainEqual(
      expect.objectContaining({ code: 'max_tree_spawns', error: expect.stringContaining('budgets.tree.spawns') }),
    );
  });

  test('a larger budget does not lift the cap on tokens', async () => {
    const { api, model } = await startWorld({ config: { budgets: { tree: { tokens: 100 } } } });
    const { runId } = await api.spawn('Work', { budget: { tokens: 1e9 } });

    expect(await api.ended(runId)).toMatchObject({ error: 'Its budget of 100 tokens is used up.' });
    expect(model.calls()).toEqual([]);
  });

  test('a turn ends at its cap on model calls', async () => {
    const { api, model } = await startWorld({ config: { agents: { defaults: { maxModelCallsPerTurn: 3 } } } });
    model.on('Loop', (call) => call.reply(tool('ls')));

    expect(await api.ended((await api.start('Loop')).runId)).toMatchObject({ code: 'max_model_calls' });
    expect(model.calls()).toHaveLength(3);
  });
});
