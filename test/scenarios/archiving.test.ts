import { expect, test } from 'vitest';
import { finish, lead, pauseChild, runOf } from '../support/delegation.ts';
import { spawn, yieldTurn } from '../support/model.ts';
import { webhookReceiver } from '../support/outside.ts';
import { startWorld } from '../support/world.ts';

const archiveSoon = { agents: { defaults: { subagents: { archiveAfterMinutes: 0.001, maxChildrenPerAgent: 20 } } } };
const DELETE = { cleanup: 'delete' };

const isArchived = async (api, key) => (await api.ok('GET', `/v1/sessions/${key}`)).archived;
const archived = (api, key) => expect.poll(() => isArchived(api, key)).toBe(true);
const textsOf = async (api, key) => (await api.history(key)).flatMap(({ text }) => text || []);

/** Waits until the archiver has had its turn at whatever ended before now. */
async function archiverHasRun(world) {
  const { childSessionKey } = await world.api.spawn('Marker', DELETE);
  (await world.model.next('Marker')).reply('Done');
  await archived(world.api, childSessionKey);
}

test('cleanup "delete" archives a child once its result is delivered, and "keep" does not', async () => {
  const world = await startWorld();
  const { api, model } = world;
  const quiet = spawn('Di', { ...DELETE, expectsCompletionMessage: false });
  await lead(world, spawn('Ann', DELETE), spawn('Bob'), spawn('Cy'), quiet, yieldTurn());
  const [ann, bob, di] = [await finish(world, 'Ann'), await finish(world, 'Bob'), await finish(world, 'Di')];
  await archived(api, di.sessionKey);
  expect(await isArchived(api, ann.sessionKey)).toBe(false);

  await finish(world, 'Cy');
  await model.next('Lead');

  await archived(api, ann.sessionKey);
  expect(await isArchived(api, bob.sessionKey)).toBe(false);
  expect(await textsOf(api, ann.sessionKey)).toEqual(['Ann', 'Ann done']);
});

test('nothing unfinished, unpaid, visible or set never to be is archived', async () => {
  const hook = await webhookReceiver();
  const entries = { main: {}, keeper: { subagents: { archiveAfterMinutes: 0 } } };
  const world = await startWorld({
    config: { agents: { ...archiveSoon.agents, entries }, webhooks: { hook: hook.config } },
  });
  const { api, model } = world;
  await api.spawn('Unpaid', { deliverTo: { webhook: 'hook' } });
  await api.spawn('Visible', { visible: true });
  await api.spawn('Never', { agentId: 'keeper' });
  await api.spawn('Above');
  await api.spawn('Paused');
  (await model.next('Above')).reply(spawn('Below', { expectsCompletionMessage: false }));
  const kept = [await pauseChild(world, 'Paused')];
  for (const task of ['Unpaid', 'Visible', 'Never', 'Above']) kept.push(await finish(world, task));

  await api.spawn('Idle');
  await archived(api, (await finish(world, 'Idle')).sessionKey);
  await archiverHasRun(world);

  for (const { sessionKey, task } of kept) expect(await isArchived(api, sessionKey), task).toBe(false);
  await hook.listen();
  (await hook.next()).answer(200);
  await finish(world, 'Below');
  for (const task of ['Unpaid', 'Above']) await archived(api, (await runOf(api, task)).sessionKey);
});
