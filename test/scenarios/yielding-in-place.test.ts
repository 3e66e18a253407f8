// A yield whose results are there already keeps its executor. The next turn must be like any other.
import { expect, test } from 'vitest';
import { answersIn, finish, lead, runOf } from '../support/delegation.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { heard } from '../support/steering.ts';
import { prepareWorld, startWorld } from '../support/world.ts';

test('it needs no announcer, and has fresh limits', async () => {
  const world = await prepareWorld({ config: { agents: { defaults: { maxModelCallsPerTurn: 2 } } } });
  Object.assign(world, await world.inProcess(['gateway', 'spawn-admission', 'run-executor']));
  const { runId } = await lead(world, spawn('Ann'), spawn('Bob'));
  const lastCall = await world.model.next('Lead');

  await finish(world, 'Ann');
  lastCall.reply(yieldTurn({ until: 'any', message: 'then wait for Bob' }));

  const woken = await world.model.next('Lead');
  expect(woken.toolResults).toEqual([{ status: 'yielded', pending: 2 }]);
  expect(answersIn(woken)).toEqual(['Ann done']);
  expect(woken.said.join('\n')).toContain('"then wait for Bob"');
  expect(woken.blocks).toMatch(/Active Subagents[^#]*Bob[^#]*## Recently Completed Subagents[^#]*Ann/);
  woken.reply(yieldTurn());
  await world.api.reaches(runId, { status: 'waiting' });
  expect((await world.api.metrics()).brood_turns_total).toBe(4);
});

test('a follow-up that was queued meanwhile goes first', async () => {
  const world = await startWorld();
  const { sessionKey } = await lead(world, spawn('Ann'));
  const lastCall = await world.model.next('Lead');
  await finish(world, 'Ann');

  await world.api.send(sessionKey, 'Second question', { queueMode: 'followup' });
  lastCall.reply(yieldTurn());

  expect(heard(await world.model.next('Lead'))).toContain('Second question');
});

test('a note that was left meanwhile is read', async () => {
  const world = await startWorld();
  const { api, model } = world;
  const { sessionKey } = await lead(world, spawn('Middle'));
  (await model.next('Middle')).reply(spawn('Leaf'));
  const lastCall = await model.next('Middle');
  await finish(world, 'Leaf');

  await api.tool(sessionKey, 'sessions_send', { sessionKey: '1', message: 'The build is red', mode: 'notify' });
  lastCall.reply(yieldTurn());

  expect(heard(await model.next('Middle'))).toContain('The build is red');
});

test('a child that was paused in the turn before is shown as it is now', async () => {
  const world = await startWorld();
  const { api, model } = world;
  await lead(world, spawn('Ann'), spawn('Bob'), yieldTurn());
  (await model.next('Ann')).reply(yieldTurn({ waitFor: 'message' }));
  const woken = await model.next('Lead');
  const { sessionKey } = await runOf(api, 'Ann');
  woken.reply(tool('sessions_send', { sessionKey, message: 'Go on', timeoutSeconds: 0 }));
  const [lastCall] = await Promise.all([model.next('Lead'), model.next('Ann')]);
  await finish(world, 'Bob');

  lastCall.reply(yieldTurn({ until: 'any' }));

  expect((await model.next('Lead')).blocks).toMatch(/Active Subagents[^#]*"status":"running"/);
});

test('a pause that a message ends at once gives up its executor, so a follow-up runs alone', async () => {
  const world = await startWorld();
  const { api, model } = world;
  const { runId, childSessionKey } = await api.spawn('Middle');
  (await model.next('Middle')).reply(spawn('Leaf', { completionTarget: 'parent' }));
  (await model.next('Middle')).reply('Waiting');
  await api.reaches(runId, { status: 'waiting' });
  await finish(world, 'Leaf');
  // A private turn sees the message, but leaves it in the inbox.
  const inPrivate = await model.next('Middle');
  await api.send(childSessionKey, 'Go on');
  const sibling = await api.send(childSessionKey, 'Sibling', { queueMode: 'followup' });
  inPrivate.reply(tool('ls'));

  (await model.next('Middle')).reply(yieldTurn({ waitFor: 'message' }));

  await api.reaches(sibling.runId, { status: 'running' });
  expect(await api.run(runId)).toMatchObject({ status: 'queued' });
});
