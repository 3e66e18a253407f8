// What a stop, an interruption or a failure leaves in the transcript, and what the model is given next.
import { expect, test } from 'vitest';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { startFamily, step } from '../support/steering.ts';
import { streamTo } from '../support/streaming.ts';
import { allBut, prepareWorld, startWorld } from '../support/world.ts';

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

const HALF = 'Once upon a';

test.each([
  ['a cancel', 'cancelled', ({ api, runId }) => api.cancel(runId)],
  ['an interrupt', 'interrupted', ({ api, sessionKey }) => api.send(sessionKey, 'Next', { queueMode: 'interrupt' })],
  ['a revoked token', 'revoked', ({ api }) => api.ok('DELETE', '/v1/tokens/ada')],
  ['a refusal', 'model_error', ({ call }) => call.reply({ finish: 'content_filter' })],
])('%s keeps the text streamed so far', async (_, code, stop) => {
  const { api, as, brood, model, consumer } = await startWorld();
  const results = consumer('results');
  const ada = await as('ada', { scopes: ['operator.admin'] });
  const { runId, sessionKey } = await ada.start('Tell a story', { deliverTo: { queue: 'results' } });
  const call = await model.next();
  await streamTo(brood, runId, call, HALF);

  await stop({ api, runId, sessionKey, call });

  expect(await api.ended(runId)).toMatchObject({ code, partialResult: HALF });
  expect((await api.history(sessionKey)).slice(1, 3)).toMatchObject([
    { role: 'assistant', text: HALF, model: 'local/scripted', cutShort: true },
    { kind: 'stop', runId },
  ]);
  expect(await results.until({ type: 'completed' })).toMatchObject({ partialResult: HALF });
  if (code !== 'interrupted') await api.send(sessionKey, 'Next');
  expect((await model.next()).body.messages.slice(1)).toMatchObject([
    { role: 'user', content: expect.stringMatching(/Tell a story$/) },
    { role: 'assistant', content: HALF },
    { role: 'user', content: expect.stringMatching(/^A notice from Brood.*Next$/s) },
  ]);
});

test("a timeout keeps a child's text, and its requester is handed it", async () => {
  const { api, model, lead, children } = await startFamily([['Work', { runTimeoutSeconds: 1 }]]);
  (await model.next('Work')).stream(HALF);

  expect((await step(model, lead, yieldTurn())).results).toMatchObject([{ status: 'timeout', partialAnswer: HALF }]);
  expect(kindsOf(await api.history(children[0].childSessionKey))).toEqual(['task', 'cut short', 'stop']);
});

test('an interrupted child reads its own text, the mark and the message, and a reply is never kept twice', async () => {
  const { api, brood, model, children } = await startFamily(['Work']);
  const [{ runId, childSessionKey }] = children;
  await streamTo(brood, runId, await model.next('Work'), HALF);

  await api.send(childSessionKey, 'Shorter', { queueMode: 'interrupt' });
  await step(model, await model.next('Work'), 'Looking', tool('ls'));
  await api.cancel(runId);

  const kinds = kindsOf(await api.history(childSessionKey));
  expect(kinds).toEqual(['task', 'cut short', 'stop', 'message', 'assistant', 'tool', 'stop']);
  expect(await api.run(runId)).toMatchObject({ partialResult: 'Looking' });
});

test('the text of a broken reply is kept only until a whole one follows', async () => {
  const { api, brood, model } = await startWorld();
  const breakOff = async (task) => {
    const run = await api.start(task);
    const call = await model.next(task);
    await streamTo(brood, run.runId, call, HALF);
    call.cut();
    return { ...run, retry: await model.next(task) };
  };
  const [stopped, mended] = [await breakOff('One'), await breakOff('Two')];
  await step(model, mended.retry, tool('ls'));

  await Promise.all([api.cancel(stopped.runId), api.cancel(mended.runId)]);

  expect(kindsOf(await api.history(stopped.sessionKey))).toEqual(['message', 'cut short', 'stop']);
  expect(kindsOf(await api.history(mended.sessionKey))).toEqual(['message', 'assistant', 'tool', 'stop']);
});

test('a partial result has the answer that the reply went on from, and no thinking', async () => {
  const { api, brood, model } = await startWorld();
  const { runId, sessionKey } = await api.start('Tell a story');
  const rest = await step(model, await model.next(), HALF, { finish: 'length' });
  rest.stream('<think>Go on.</think>');
  await streamTo(brood, runId, rest, 'nother time');

  expect(await api.cancel(runId)).toMatchObject({ partialResult: `${HALF}nother time` });
  expect((await api.history(sessionKey)).at(-2)).toMatchObject({ text: 'nother time', cutShort: true });
});

test('text from before a wait for the provider is kept when the run is stopped in that wait', async () => {
  const { api, brood, model } = await startWorld();
  const { runId, sessionKey } = await api.start('Tell a story');
  const call = await model.next();
  await streamTo(brood, runId, call, HALF);
  model.on(
    () => true,
    (next) => next.fail(401, 'Incorrect API key provided'),
  );
  call.cut();
  await api.reaches(runId, { waitingFor: 'provider' });

  expect(await api.cancel(runId)).toMatchObject({ partialResult: HALF });
  expect(kindsOf(await api.history(sessionKey))).toEqual(['message', 'cut short', 'stop']);
});

test("a descendant's text comes from its executor's process, and a frozen one does not prevent a cancel", async () => {
  const world = await prepareWorld();
  const { model } = world;
  const [brood, executor] = await Promise.all([world.inProcess(allBut('run-executor')), world.launch('run-executor')]);
  const { api } = brood;
  const root = await api.start('Lead');
  const [child] = (await step(model, await model.next('Lead'), spawn('Work'))).toolResults;
  await streamTo(brood, child.runId, await model.next('Work'), HALF);
  const other = await api.start('Other');
  await model.next('Other');

  await api.cancel(root.runId);
  executor.child.kill('SIGSTOP');

  expect(await api.run(child.runId)).toMatchObject({ code: 'ancestor_ended', partialResult: HALF });
  expect(kindsOf(await api.history(child.childSessionKey))).toEqual(['task', 'cut short', 'stop']);
  expect(await api.cancel(other.runId)).toMatchObject({ status: 'cancelled' });
  expect(kindsOf(await api.history(other.sessionKey))).toEqual(['message', 'stop']);
});
