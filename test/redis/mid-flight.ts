// Runs in every state that a backup or an upgrade can find them in.
import { expect } from 'vitest';
import { answersIn, finish, lead, pauseChild, runOf } from '../support/delegation.ts';
import { spawn, yieldTurn } from '../support/model.ts';

/** So that nothing in a fixture falls due, however old it gets. */
export const KEEP_FOR_A_CENTURY = {
  history: { runDays: 36_500 },
  session: { retentionDays: 36_500 },
};

const spawnKeyed = (api) => api.request('POST', '/v1/spawns', { task: 'Paused' }, { 'idempotency-key': 'key' });

/** Leaves Brood running, and returns the ids that `finishAll` needs. */
export async function leaveMidFlight({ inProcess, model }) {
  const announcer = await inProcess(['completion-announcer']);
  const { api } = await inProcess(['gateway', 'spawn-admission', 'run-executor']);
  const world = { api, model };

  await api.spawn('The codeword is heron', { cleanup: 'delete' });
  (await model.next('heron')).reply(spawn('Fork', { context: 'fork', cleanup: 'delete' }), yieldTurn());
  const fork = await finish(world, 'Fork');
  (await model.next('heron')).reply('Parent done');
  const parent = await runOf(api, 'The codeword is heron');
  for (const { sessionKey } of [fork, parent])
    await expect.poll(() => api.ok('GET', `/v1/sessions/${sessionKey}`)).toMatchObject({ archived: true });

  const waiting = await lead(world, spawn('Ann'), spawn('Bob'), yieldTurn());
  await finish(world, 'Ann');
  await model.next('Bob');
  await api.reaches(waiting.runId, { status: 'waiting' });

  const running = await api.start('Running');
  await model.next('Running');
  const queued = await api.send(running.sessionKey, 'Queued', { queueMode: 'followup' });
  await api.reaches(queued.runId, { status: 'queued' });

  await spawnKeyed(api);
  const paused = await pauseChild(world, 'Paused');

  await announcer.stop();
  await api.spawn('Unpaid', { deliverTo: { queue: 'out' } });
  const unpaid = await finish(world, 'Unpaid');
  expect(unpaid.deliveryStatus).toBe('pending');

  const runs = Object.entries({ fork, waiting, running, queued, paused, unpaid });
  return Object.fromEntries(runs.map(([state, { runId, sessionKey }]) => [state, { runId, sessionKey }]));
}

/** `start` starts Brood on the stored data. */
export async function finishAll(model, start, { fork, waiting, running, queued, paused, unpaid }) {
  const endsWith = async ({ runId }, result) =>
    expect(await api.ended(runId)).toMatchObject({ status: 'done', result });
  model.on(/./, (call) => call.reply(`${call.said.at(-1).split('\n').at(-1)} done`));
  model.on('Lead', (call) => call.reply(answersIn(call).join()));
  const { api } = await start();

  expect((await spawnKeyed(api)).body.runId).toBe(paused.runId);
  await api.reaches(paused.runId, { status: 'waiting', waitingFor: 'message' });
  await api.send(paused.sessionKey, 'Resumed');
  await endsWith(paused, 'Resumed done');
  await endsWith(await api.send(fork.sessionKey, 'Revived'), 'Revived done');
  expect(JSON.stringify(model.calls('Fork')[0].body.messages)).toMatch(/heron.*Fork done.*Revived/);
  await api.reaches(unpaid.runId, { result: 'Unpaid done', deliveryStatus: 'delivered' });
  await endsWith(waiting, 'Ann done,Bob done');
  await endsWith(running, 'Running done');
  await endsWith(queued, 'Queued done');
  expect(model.calls(/^(Ann|Unpaid)$/)).toEqual([]);
}
