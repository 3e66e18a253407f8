import { execFile } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { allRuns } from '../support/delegation.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { subagents } from '../support/spawning.ts';
import { startFamily, step, UNSANDBOXED } from '../support/steering.ts';
import { startWorld } from '../support/world.ts';

const cancel = (runId) => tool('subagents', { action: 'cancel', runId });
const unfinished = async (api) => (await allRuns(api)).filter(({ endedAt }) => !endedAt);

test.each([
  ['the model', ({ model, lead }, runId) => step(model, lead, cancel(runId))],
  ['a tool call over HTTP', ({ asRoot }, runId) => asRoot('subagents', { action: 'cancel', runId })],
  ['its own route', ({ api }, runId) => api.cancel(runId)],
  ['the queue', async ({ producer }, runId) => (await producer()).add('cancel', { runId })],
])('a cancel by %s stops a run and all below it, and nothing else', async (_, cancelBy) => {
  const config = { ...subagents({ maxConcurrent: 1 }), principals: { queue: { scopes: ['operator.admin'] } } };
  const family = await startFamily(['Work', 'Next'], config);
  const { api, model, root, children } = family;
  const child = await step(model, await model.next('Work'), 'Half done', spawn('Dig'), spawn('Queued'));
  const grandchild = await model.next('Dig');

  await cancelBy(family, children[0].runId);

  expect((await unfinished(api)).map(({ runId }) => runId).sort()).toEqual([root.runId, children[1].runId].sort());
  await Promise.all([child.aborted, grandchild.aborted, model.next('Next')]);
  expect(model.calls('Queued')).toEqual([]);
  expect(await api.run(children[0].runId)).toMatchObject({ status: 'cancelled', partialResult: 'Half done' });
  expect(await api.history(children[0].childSessionKey)).toContainEqual(expect.objectContaining({ text: 'Half done' }));
  for (const { runId } of child.toolResults) {
    expect(await api.run(runId)).toMatchObject({ status: 'cancelled', deliveryStatus: 'not_required' });
  }
});

test('cancelling all tells the requester of each child, while some of them are busy', async () => {
  const tasks = Array.from({ length: 150 }, (_, n) => `Job ${n}`);
  const { model, lead } = await startFamily(tasks, subagents({ maxChildrenPerAgent: 150, maxConcurrent: 4 }));
  const running = await Promise.all(tasks.slice(0, 4).map(() => model.next('Job')));
  model.on('Job', (call) => call.reply(tool('ls')));
  for (const call of running) call.reply(tool('ls'));

  const after = await step(model, lead, cancel('all'));

  expect(after.toolResults).toMatchObject([{ status: 'ok', total: 150 }]);
  expect(after.results.map(({ status }) => status)).toEqual(tasks.map(() => 'cancelled'));
  expect(new Set(model.calls('Job').map(({ task }) => task))).toEqual(new Set(tasks.slice(0, 4)));
});

test('a cancel kills the commands of the run, daemons too', async () => {
  const { api, model } = await startWorld({ config: UNSANDBOXED });
  const sleep = `sleep 600.${randomInt(1e9)}`;
  const sleepers = async () =>
    (await promisify(execFile)('ps', ['-eo', 'args'])).stdout.split('\n').filter((line) => line === sleep);
  const { runId } = await api.spawn('Work');
  (await model.next('Work')).reply(tool('exec', { command: `(${sleep} &); ${sleep}` }));
  await expect.poll(sleepers).toHaveLength(2);

  await api.cancel(runId);

  await expect.poll(sleepers).toEqual([]);
});

test('a spawn that races the cancel is refused or cancelled', async () => {
  const { api, model } = await startWorld();

  for (let lag = 0; lag < 8; lag++) {
    const { runId } = await api.start(`Lead ${lag}`);
    (await model.next(`Lead ${lag}`)).reply(spawn('Work'));
    // Each round trip lets the spawn get further before the cancel comes.
    for (let trips = 0; trips < lag; trips++) await api.run(runId);
    await api.cancel(runId);

    expect(await unfinished(api)).toEqual([]);
  }
});

test('a tree that keeps spawning stops with its root', async () => {
  const { api, model } = await startWorld();
  model.on('Breed', (call) => call.reply(spawn('Breed'), spawn('Breed')));
  const { runId } = await api.start('Breed');
  await expect.poll(() => model.calls().length).toBeGreaterThan(20);

  await api.cancel(runId);

  const stopped = await allRuns(api);
  expect(new Set(stopped.map(({ status }) => status))).toEqual(new Set(['cancelled']));
  model.on('Unrelated', (call) => call.reply('Answered'));
  await api.ended((await api.start('Unrelated')).runId);
  expect((await allRuns(api)).slice(1)).toEqual(stopped);
});

test('cancelling a finished run stops its live descendants, and leaves its outcome', async () => {
  const { api, model, children, asRoot } = await startFamily(['Work']);
  const child = await step(model, await model.next('Work'), spawn('Linger', { expectsCompletionMessage: false }));
  const grandchild = await model.next('Linger');
  child.reply('Worked');
  await api.ended(children[0].runId);

  expect(await asRoot('subagents', { action: 'cancel', runId: '1' })).toMatchObject({ status: 'ok', cancelled: [] });

  await grandchild.aborted;
  expect(await api.cancel(children[0].runId)).toMatchObject({ status: 'done', result: 'Worked' });
});

test("what was spawned from outside as a child's session stops with that child", async () => {
  const { api, model, root, children } = await startFamily(['Work']);
  await api.tool(children[0].childSessionKey, 'sessions_spawn', { task: 'Dig' });
  (await model.next('Dig')).reply(spawn('Deeper'), yieldTurn());
  await model.next('Deeper');

  await api.cancel(root.runId);

  expect(await unfinished(api)).toEqual([]);
});

test('a cancel follows a message into another tree, and spares the other runs there', async () => {
  const { api, model } = await startWorld({ config: UNSANDBOXED });
  const peer = await api.start('Peer');
  (await model.next('Peer')).reply(spawn('Own work'), yieldTurn());
  await api.reaches(peer.runId, { status: 'waiting' });
  const { runId } = await api.start('Lead');
  (await model.next('Lead')).reply(tool('sessions_send', { sessionKey: peer.sessionKey, message: 'Help' }));
  (await model.next('Peer')).reply(spawn('Favour'), yieldTurn());
  await model.next('Favour');

  await api.cancel(runId);

  expect((await unfinished(api)).map(({ task }) => task).sort()).toEqual(['Own work', 'Peer']);
});

test('being able to read a run is not enough to cancel it', async () => {
  const { api, as, model, producer, root, children } = await startFamily(['Work', 'Rest'], UNSANDBOXED);
  const [work, sibling] = children;
  await model.next('Work');
  const colleague = await as('colleague', { scopes: ['operator.write'] });
  const args = { action: 'cancel', runId: work.runId };

  expect(await colleague.run(work.runId)).toMatchObject({ status: 'running' });
  expect((await colleague.request('POST', `/v1/runs/${work.runId}/cancel`)).status).toBe(403);
  expect(await colleague.tool(root.sessionKey, 'subagents', args)).toMatchObject({ code: 'not_controller' });
  expect(await (await producer()).add('cancel', { runId: work.runId })).toMatchObject({ code: 'not_found' });
  const history = tool('sessions_history', { sessionKey: work.childSessionKey });
  const { toolResults } = await step(model, await model.next('Rest'), history, cancel(work.runId), cancel(root.runId));
  expect(toolResults).toMatchObject([{ messages: [{ text: 'Work' }] }, { code: 'not_found' }, { code: 'not_found' }]);
  expect(await api.tool(sibling.childSessionKey, 'subagents', args)).toMatchObject({ code: 'not_found' });
  expect(await unfinished(api)).toHaveLength(3);
});
