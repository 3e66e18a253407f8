import { expect, test } from 'vitest';
import { answersIn, finish, lead, pauseChild, runOf } from '../support/delegation.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { startWorld } from '../support/world.ts';

test('a yield wakes once, when all results are ready, with them in spawn order and its own note', async () => {
  const world = await startWorld();
  const { api, model } = world;
  const { runId } = await lead(world, spawn('Ann'), spawn('Bob'), spawn('Cy'), yieldTurn({ message: 'then compare' }));
  await api.reaches(runId, { status: 'waiting', waitingFor: 'results' });

  for (const task of ['Cy', 'Ann']) await finish(world, task);
  expect(await runOf(api, 'Cy')).toMatchObject({ deliveryStatus: 'pending' });
  await finish(world, 'Bob');

  const woken = await model.next('Lead');
  expect(woken.toolResults.at(-1)).toEqual({ status: 'yielded', pending: 3 });
  expect(answersIn(woken)).toEqual(['Ann done', 'Bob done', 'Cy done']);
  expect(woken.said.join('\n')).toContain('"then compare"');
  expect(await runOf(api, 'Cy')).toMatchObject({ deliveryStatus: 'delivered' });
  expect(model.calls('Ann')[0].said.join('\n')).not.toContain('then compare');
});

test('a parent that yields for any result, again and again, gets each of five once', async () => {
  const world = await startWorld();
  const tasks = ['Ann', 'Bob', 'Cy', 'Di', 'Ed'];
  const { runId } = await lead(world, ...tasks.map((task) => spawn(task)), yieldTurn({ until: 'any' }));

  const expected = [];
  for (const task of tasks.toReversed()) {
    await world.api.reaches(runId, { status: 'waiting' });
    expected.push((await finish(world, task)).task.concat(' done'));
    const woken = await world.model.next('Lead');
    expect(answersIn(woken)).toEqual(expected);
    woken.reply(expected.length < tasks.length ? yieldTurn({ until: 'any' }) : 'All in');
  }

  expect(await world.api.ended(runId)).toMatchObject({ status: 'done', result: 'All in' });
  expect(world.model.calls('Lead')).toHaveLength(6);
});

test.each([
  ['yields', yieldTurn()],
  ['gives its answer', 'Nothing yet'],
])('a result that lands during the call in which the parent %s still wakes it', async (_, reply) => {
  const world = await startWorld();
  const { runId } = await lead(world, spawn('Ann'));
  const lastCall = await world.model.next('Lead');

  expect(await finish(world, 'Ann')).toMatchObject({ deliveryStatus: 'pending' });
  lastCall.reply(reply);

  const woken = await world.model.next('Lead');
  expect(answersIn(woken)).toEqual(['Ann done']);
  woken.reply('Made from the result');
  expect(await world.api.ended(runId)).toMatchObject({ status: 'done', result: 'Made from the result' });
});

test('results that race their parents’ last calls are each read once', async () => {
  const { api, model } = await startWorld();
  const roots = await Promise.all(Array.from({ length: 20 }, (_, n) => api.start(`Lead ${n}.`)));
  model.on(
    (call) => call.results.length > 0,
    (call) => call.reply(answersIn(call).join()),
  );

  await Promise.all(
    roots.map(async (_, n) => {
      (await model.next(`Lead ${n}.`)).reply(spawn(`Child ${n}.`));
      const [parent, child] = await Promise.all([model.next(`Lead ${n}.`), model.next(`Child ${n}.`)]);
      const replies = [() => parent.reply(n % 2 ? 'Early' : yieldTurn()), () => child.reply(`Answer ${n}`)];
      for (const reply of n % 4 < 2 ? replies : replies.toReversed()) reply();
    }),
  );

  for (const [n, { runId }] of roots.entries()) expect((await api.ended(runId)).result).toBe(`Answer ${n}`);
});

test('outstanding results take precedence over waitFor', async () => {
  const world = await startWorld();
  await world.api.spawn('Middle');
  (await world.model.next('Middle')).reply(spawn('Leaf'), yieldTurn({ waitFor: 'message' }));

  await runOf(world.api, 'Middle', { status: 'waiting', waitingFor: 'results' });
  await finish(world, 'Leaf');

  expect(answersIn(await world.model.next('Middle'))).toEqual(['Leaf done']);
});

test('a message to a waiting root is answered at once, and its yield lists what the earlier run waits for', async () => {
  const world = await startWorld();
  const { api, model } = world;
  const first = await lead(world, spawn('Ann', { label: 'Slow' }), spawn('Bob'), yieldTurn());
  await api.reaches(first.runId, { status: 'waiting' });
  const ann = await runOf(api, 'Ann', { status: 'running' });
  const bob = await finish(world, 'Bob');

  const second = await api.send(first.sessionKey, 'How is it going?');
  (await model.next('Lead')).reply(yieldTurn());

  const told = await model.next('Lead');
  expect(told.toolResults[0]).toMatchObject({
    status: 'already_pending',
    pendingChildren: [
      {
        sessionKey: ann.sessionKey,
        label: 'Slow',
        startedAt: new Date(ann.startedAt).toISOString(),
        state: 'running',
        wakeArmed: true,
      },
      { sessionKey: bob.sessionKey, state: 'completing', wakeArmed: true },
    ],
  });
  expect(told.results).toEqual([]);
  told.reply('Still working');
  expect(await api.ended(second.runId)).toMatchObject({ status: 'done', result: 'Still working' });
  expect(await api.run(first.runId)).toMatchObject({ status: 'waiting' });

  await finish(world, 'Ann');
  const woken = await model.next('Lead');
  woken.reply(answersIn(woken).join());
  expect((await api.ended(first.runId)).result).toBe('Ann done,Bob done');
});

test('a later run is told of an earlier run’s child that is paused, and that no wake is armed', async () => {
  const world = await startWorld();
  const { api, model } = world;
  const first = await lead(world, spawn('Ann'), yieldTurn());
  await api.reaches(first.runId, { status: 'waiting' });
  await pauseChild(world, 'Ann');
  (await model.next('Lead')).fail(400);
  await api.reaches(first.runId, { status: 'failed' });

  await api.send(first.sessionKey, 'And now?');
  (await model.next('Lead')).reply(yieldTurn());

  const pendingChildren = [{ state: 'paused', wakeArmed: false }];
  expect((await model.next('Lead')).toolResults).toMatchObject([{ status: 'already_pending', pendingChildren }]);
});

test('a yield with only a collector and a quiet child out is guidance, not a failure', async () => {
  const world = await startWorld();
  const { api, model } = world;
  const quiet = spawn('Bob', { expectsCompletionMessage: false });
  const { runId, sessionKey } = await lead(world, spawn('Ann', { collect: true }), quiet, yieldTurn());

  const told = await model.next('Lead');
  expect(told.toolResults.at(-1)).toMatchObject({ status: 'nothing_pending' });
  told.reply('Carrying on');

  expect(await api.ended(runId)).toMatchObject({ status: 'done', result: 'Carrying on' });
  const results = (await api.history(sessionKey)).flatMap((entry) => entry.results ?? []);
  expect(results.map(({ isError }) => isError)).toEqual([undefined, undefined, undefined]);
});

test.each([
  ['another tool', tool('read', { path: 'a.txt' }), 'alpha'],
  ['a refused spawn', spawn('Bob', { agentId: 'nobody' }), expect.objectContaining({ error: expect.any(String) })],
])('a yield beside %s is deferred until the model has read that result', async (_, other, result) => {
  const world = await startWorld({ files: { 'a.txt': 'alpha' } });
  const { runId } = await lead(world, yieldTurn(), other, spawn('Ann'));

  const next = await world.model.next('Lead');
  expect(next.toolResults).toMatchObject([{ status: 'deferred' }, result, { status: 'accepted' }]);
  next.reply(yieldTurn());

  await world.api.reaches(runId, { status: 'waiting' });
});

test('a yield is refused until the turn’s background process has been collected', async () => {
  const world = await startWorld();
  const { api, model } = world;
  const { runId } = await lead(world, spawn('Ann'), tool('exec', { command: 'true', background: true }));
  const started = await model.next('Lead');
  const [, sessionId] = /sessionId (\S+)\./.exec(started.toolResults[1]);
  started.reply(yieldTurn());

  const refused = await model.next('Lead');
  expect(refused.toolResults).toMatchObject([{ status: 'error', code: 'process_uncollected' }]);
  refused.reply(tool('process', { action: 'poll', sessionId }));
  (await model.next('Lead')).reply(yieldTurn());

  await api.reaches(runId, { status: 'waiting' });
});

test('a collector is not offered the yield, and one that calls it gets an error and settles', async () => {
  const world = await startWorld();
  await lead(world, spawn('Ann', { collect: true }));
  const first = await world.model.next('Ann');
  expect(first.toolNames).not.toContain('sessions_yield');
  first.reply(yieldTurn({ waitFor: 'message' }));

  const second = await world.model.next('Ann');
  expect(second.toolResults).toMatchObject([{ error: expect.stringContaining('sessions_yield') }]);
  second.reply('Settled');

  await runOf(world.api, 'Ann', { status: 'done' });
});

test.each([
  ['yields', yieldTurn()],
  ['ends its turn', 'Asked the leaf'],
])('a child that %s with a result outstanding is waiting, and its parent gets its later answer', async (_, reply) => {
  const world = await startWorld();
  const { api, model } = world;
  await lead(world, spawn('Middle'), yieldTurn());
  (await model.next('Middle')).reply(spawn('Leaf'));
  (await model.next('Middle')).reply(reply);

  await runOf(api, 'Middle', { status: 'waiting', deliveryStatus: 'pending' });
  await finish(world, 'Leaf');
  await finish(world, 'Middle', 'The leaf agrees');

  expect(answersIn(await model.next('Lead'))).toEqual(['The leaf agrees']);
});

test('a root that never yields is woken as results come, and its earlier replies go out as they are made', async () => {
  const world = await startWorld();
  const { api, model } = world;
  const out = world.consumer('out');
  const { runId } = await api.start('Lead', { deliverTo: { queue: 'out' } });
  const ended = api.ended(runId);
  (await model.next('Lead')).reply(spawn('Ann'), spawn('Bob'));

  (await model.next('Lead')).reply('Asked both');
  await out.until({ type: 'reply', text: 'Asked both' });
  await finish(world, 'Bob');
  (await model.next('Lead')).reply('One is in');
  await out.until({ type: 'reply', text: 'One is in' });
  await finish(world, 'Ann');
  (await model.next('Lead')).reply('Both are in');

  expect(await ended).toMatchObject({ status: 'done', result: 'Both are in' });
  await out.until({ type: 'completed', result: 'Both are in' });
  expect(out.received).toHaveLength(3);
});
