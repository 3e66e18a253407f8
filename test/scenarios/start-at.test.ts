import { expect, test } from 'vitest';
import { startWorld } from '../support/world.ts';
import { repositoryAt } from './projects-support.ts';

const HOUR_MS = 3_600_000;

test('a run waits for its startAt with no slot, timeout or worktree, and messages wait with it', async () => {
  const { api, model, workspace, consumer, producer } = await startWorld({
    config: { principals: { maxConcurrent: 1 } },
  });
  repositoryAt(workspace);
  model.on(/./, (call) => call.reply('Done'));
  const post = async (startAt) => (await api.request('POST', '/v1/spawns', { task: 'Bad', startAt })).body.error;
  for (const bad of ['tomorrow', '2030-05-01T09:00:00', '2030-02-30T09:00Z', Math.floor(Date.now() / 1000), true])
    expect(await post(bad)).toMatch(/^startAt: must be a time with its offset/);
  expect(await post(Date.now() + 400 * 24 * HOUR_MS)).toMatch(/^startAt: .* 366 days/);

  const far = new Date(Date.now() + HOUR_MS);
  const { add } = await producer();
  const doomed = await add('spawn', { task: 'Doomed', worktree: true, startAt: far, deliverTo: { queue: 'out' } });
  const startAt = Date.now() + 1200;
  const later = await api.spawn('Later', { startAt, worktree: true, runTimeoutSeconds: 1, label: 'later' });
  expect([later.startAt, doomed.startAt]).toEqual([startAt, far.getTime()]);
  expect(await api.send(later.childSessionKey, 'And this')).toMatchObject({ runId: later.runId });
  const followUp = await api.send(later.childSessionKey, 'Afterwards', { queueMode: 'followup' });

  // It needs the principal's only slot.
  const overdue = await api.spawn('Overdue', { startAt: '2020-01-01T09:00+02:00' });
  expect(await api.ended(overdue.runId)).toMatchObject({ status: 'done' });
  const waiting = { status: 'waiting', waitingFor: 'start', wait: { deadline: far.getTime() } };
  expect(await api.run(doomed.runId)).toMatchObject(waiting);

  const [run, next] = [await api.ended(later.runId), await api.ended(followUp.runId)];
  expect(run).toMatchObject({ status: 'done', startAt, worktree: expect.anything() });
  expect(run.startedAt).toBeGreaterThanOrEqual(startAt);
  expect(next.startedAt).toBeGreaterThanOrEqual(run.endedAt);
  const said = (await api.history(later.childSessionKey)).filter(({ role }) => role === 'user');
  expect(said.map(({ text }) => text)).toEqual(['Later', 'And this', 'Afterwards']);

  await api.cancel(doomed.runId);
  expect(await consumer('out').until()).toMatchObject({ runId: doomed.runId, status: 'cancelled' });
  const retry = await api.ok('POST', `/v1/runs/${doomed.runId}/retry`);
  expect(await api.run(retry.runId)).toMatchObject(waiting);
  const session = await api.ok('GET', `/v1/sessions/${encodeURIComponent(doomed.childSessionKey)}`);
  expect(session.worktree).toEqual({ status: 'requested' });
});
