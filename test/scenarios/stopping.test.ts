// What a stop, an interruption or a failure leaves in the transcript, and what the model is given next.
import { expect, test } from 'vitest';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { startFamily, step } from '../support/steering.ts';
import { startWorld } from '../support/world.ts';

const kindsOf = (history) => history.map(({ kind, role, cutShort }) => (cutShort ? 'cut short' : (kind ?? role)));
const rolesOf = (call) => call.body.messages.slice(1).map(({ role }) => role);

test('a cancelled request is marked, and is not joined to the next message', async () => {
  const { api, model } = await startWorld();
  const { runId, sessionKey } = await api.start('Delete everything');
  await model.next();
  const queued = await api.send(sessionKey, 'Never started', { queueMode: 'followup' });

  await api.cancel(queued.runId);
  await api.cancel(runId);

  expect(await api.history(sessionKey)).toMatchObject([
    { text: 'Delete everything' },
    { role: 'user', kind: 'stop', runId, text: expect.stringMatching(/was cancelled.*Cancelled by admin/) },
  ]);
  await api.send(sessionKey, 'What time is it?');
  const next = await model.next();
  expect(rolesOf(next)).toEqual(['user', 'assistant', 'user']);
  expect(next.said).toEqual(['Delete everything', expect.stringMatching(/was cancelled.*What time is it\?$/s)]);
});

test('calls that a stop left unanswered get a result before the mark', async () => {
  const { api, model, root, lead, children } = await startFamily(['Work']);
  lead.reply(tool('subagents', { action: 'wait', runId: children[0].runId }));
  await api.reaches(root.runId, { waitingFor: 'calls' });

  await api.cancel(root.runId);
  await api.send(root.sessionKey, 'Next');

  const next = await model.next('Lead');
  expect(rolesOf(next).slice(3, 6)).toEqual(['assistant', 'tool', 'user']);
  expect(next.toolResults).toEqual([expect.stringContaining('stopped before this call had a result')]);
});

test.each([
  ['that run ends', ({ other }) => other.reply('Looked'), ['assistant', 'stop']],
  ['that run is stopped', ({ api, runId }) => api.cancel(runId), ['stop', 'stop']],
])('the mark of a run that is cancelled while another has the turn waits until %s', async (_, end, last) => {
  const { api, model, root, lead } = await startFamily(['Work']);
  lead.reply(yieldTurn());
  await api.reaches(root.runId, { status: 'waiting' });
  const { runId } = await api.send(root.sessionKey, 'Meanwhile');
  const first = await model.next('Lead');

  await api.cancel(root.runId);
  const other = await step(model, first, spawn('Aside', { expectsCompletionMessage: false }));
  expect(other.toolResults).toMatchObject([{ status: 'accepted' }]);
  await end({ api, other, runId });
  await api.ended(runId);

  const history = await api.history(root.sessionKey);
  expect(kindsOf(history).slice(-5)).toEqual(['message', 'assistant', 'tool', ...last]);
  expect(history.at(-1)).toMatchObject({ runId: root.runId, text: expect.stringContaining('The request "Lead" was') });
});

test('a reset starts with no mark of what it stopped', async () => {
  const { api, model, root, lead } = await startFamily(['Work']);
  lead.reply(yieldTurn());
  await api.reaches(root.runId, { status: 'waiting' });
  await api.send(root.sessionKey, 'Meanwhile');
  await model.next('Lead');
  await api.cancel(root.runId);

  await api.ok('POST', `/v1/sessions/${root.sessionKey}/reset`);

  await api.send(root.sessionKey, 'Afresh');
  (await model.next('Afresh')).reply('Hello');
  await expect.poll(async () => kindsOf(await api.history(root.sessionKey))).toEqual(['message', 'assistant']);
});
