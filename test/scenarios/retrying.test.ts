import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { testAgent } from '../../services/run-executor/src/acp/testing/index.ts';
import { initRepository, sh } from '../../services/worktree-provisioner/src/git/testing/fixtures.ts';
import { startChat } from '../support/chat.ts';
import { allRuns, answersIn, finish, lead, runOf } from '../support/delegation.ts';
import { moved } from '../support/history.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { UNSANDBOXED } from '../support/steering.ts';
import { startWorld } from '../support/world.ts';

const retry = (api, runId, body = undefined) => api.ok('POST', `/v1/runs/${runId}/retry`, body);
const refusalOf = async (api, runId, body = undefined) =>
  (await api.request('POST', `/v1/runs/${runId}/retry`, body)).body.code;

/** Fails the next call for this task, and gives its run. */
async function fail({ api, model }, task) {
  (await model.next(task)).fail(400);
  return runOf(api, task, { status: 'failed' });
}

test('a retry goes on from the last finished step, with all that its run was given', async () => {
  const world = await startWorld();
  const { api, model } = world;
  const out = world.consumer('out');
  const given = { label: 'count', priority: 4, budget: { tokens: 50_000 }, metadata: { ticket: 7 } };
  const { runId } = await api.spawn('Count', {
    ...given,
    model: 'local/other',
    outputSchema: { type: 'object', properties: { n: { type: 'number' } }, required: ['n'] },
    deliverTo: { queue: 'out' },
  });
  (await model.next('Count')).reply(tool('exec', { command: 'echo once >> log; echo counted' }));
  await fail(world, 'Count');

  const receipts = await Promise.all([1, 2, 3].map(() => retry(api, runId)));

  const call = await model.next('Count');
  expect(call.body.model).toBe('other');
  expect(call.toolResults[0]).toContain('counted');
  expect(call.said.at(-1)).toMatch(/failed before it was finished.*is being retried/s);
  call.reply(tool('structured_output', { n: 1 }));
  (await model.next('Count')).reply('Done');
  const delivery = await out.until({ status: 'done' });
  expect(delivery).toMatchObject({ ...given, retryOf: runId, structured: { n: 1 }, treeUsage: { totalTokens: 330 } });
  expect(receipts.map((receipt) => receipt.runId)).toEqual(Array(3).fill(delivery.runId));
  expect(await api.run(runId)).toMatchObject({ status: 'failed', retriedBy: delivery.runId });
  expect((await api.history(delivery.sessionKey)).filter(({ kind }) => kind === 'task')).toHaveLength(1);
  expect(await readFile(join(world.workspace, 'log'), 'utf8')).toBe('once\n');
  expect(await refusalOf(api, delivery.runId)).toBe('not_retryable');
});

test('a command that a cancel cut short is not run again, and the model is told so', async () => {
  const world = await startWorld();
  const { api, model } = world;
  const { runId } = await lead(world, tool('exec', { command: 'echo once >> log; sleep 600' }));
  const log = () => readFile(join(world.workspace, 'log'), 'utf8');
  await expect.poll(log).toBe('once\n');
  expect(await refusalOf(api, runId)).toBe('not_retryable');
  await api.cancel(runId);

  await retry(api, runId);

  expect((await model.next('Lead')).toolResults).toEqual([expect.stringContaining('may or may not')]);
  expect(await log()).toBe('once\n');
});

test('a run that never started is given its task once, through any number of retries', async () => {
  const world = await startWorld({ config: { executor: { slots: 1 } } });
  const { api, model } = world;
  await api.spawn('Holder');
  const holder = await model.next('Holder');
  let { runId, childSessionKey } = await api.spawn('Late');
  for (let attempt = 0; attempt < 2; attempt++) ({ runId } = await retry(api, (await api.cancel(runId)).runId));

  holder.reply('Done');

  await finish(world, 'Late');
  expect((await api.history(childSessionKey)).map(({ text }) => text)).toEqual(['Late', 'Late done']);
});

test('an archived session comes back for a retry, with its attachments', async () => {
  const world = await startWorld();
  const { api, model } = world;
  const attachments = [{ name: 'a.txt', content: 'alpha' }];
  const { runId, childSessionKey } = await api.spawn('Attached', { cleanup: 'delete', attachments });
  await fail(world, 'Attached');
  await moved(world, childSessionKey);

  await retry(api, runId);

  const call = await model.next('Attached');
  expect(call.said.at(-1)).toContain('is being retried');
  call.reply(tool('read', { path: /"(\/[^"]*a\.txt)/.exec(JSON.stringify(call.body.messages))[1] }));
  expect(JSON.stringify((await model.next('Attached')).toolResults)).toContain('alpha');
});

test('a worktree that was removed is restored for a retry, with its uncommitted work', async () => {
  const world = await startWorld({ files: { 'a.txt': 'first' } });
  const { api, model, workspace } = world;
  sh(workspace, `${initRepository()}; git add .; git commit -qm first`);
  const { runId } = await api.spawn('Edit', { worktree: true, cleanup: 'delete' });
  (await model.next('Edit')).reply(tool('write', { path: 'b.txt', content: 'half done' }));
  await fail(world, 'Edit');
  await expect.poll(() => api.ok('GET', '/v1/worktrees')).toMatchObject({ worktrees: [{ status: 'removed' }] });

  const again = await retry(api, runId);

  (await model.next('Edit')).reply(tool('exec', { command: 'git add .; git commit -qm second' }));
  (await model.next('Edit')).reply('Done');
  expect(sh(workspace, `git show ${(await api.ended(again.runId)).worktree.branch}:b.txt`)).toBe('half done');
});

test("a harness's retry resumes its session, and is shown its task", async () => {
  const acp = (folder) => ({ allowedAgents: ['coder'], agents: { coder: testAgent(folder) } });
  const { api } = await startWorld({ config: ({ folder }) => ({ ...UNSANDBOXED, acp: acp(folder) }) });
  const first = await api.ended((await api.spawn('recall\nstop max_tokens', { runtime: 'acp' })).runId);

  const second = await api.ended((await retry(api, first.runId)).runId);

  expect([first.code, first.partialResult]).toEqual(['harness_stopped', undefined]);
  expect(second.partialResult).toContain('stop max_tokens');
  expect(second.resumeSessionId).toBe(first.resumeSessionId);
});

test.each([
  ['repeated_failure', [tool('read', { path: 'missing' })]],
  ['no_answer', ['']],
])('a retry after %s gets as many tries again', async (code, parts) => {
  const { api, model } = await startWorld();
  model.on('Stuck', (call) => call.reply(...parts));
  const first = await api.ended((await api.spawn('Stuck')).runId);
  const tries = model.calls().length;

  const second = await api.ended((await retry(api, first.runId)).runId);

  expect([first.code, second.code]).toEqual([code, code]);
  expect(model.calls()).toHaveLength(2 * tries);
});

test('the retry of a private turn says nothing to its channel', async () => {
  const world = await startChat();
  const { api, model, post, repliesUpTo } = world;
  const { runId } = await post('Lead');
  (await model.next('Lead')).reply(spawn('Check', { completionTarget: 'parent' }));
  (await model.next('Lead')).reply('Looking');
  await repliesUpTo('Looking');
  await finish(world, 'Check', 'A secret');
  (await model.next('Lead')).fail(400);
  await api.ended(runId);

  const again = await retry(api, runId);
  (await model.next('Lead')).reply('About that secret');
  await api.ended(again.runId);

  await post('Well?');
  (await model.next('Lead')).reply('All is well');
  expect(await repliesUpTo('All is well')).toEqual(['Looking', 'All is well']);
});

test('a session that has answered something else since, or was reset or deleted, takes no retry', async () => {
  const world = await startWorld();
  const { api, model } = world;
  const { sessionKey, runId } = await api.start('First');
  await fail(world, 'First');
  const then = async (message, answer) => {
    const sent = await api.send(sessionKey, message);
    answer(await model.next('First'));
    return (await api.ended(sent.runId)).runId;
  };
  const second = await then('Second', (call) => call.fail(400));

  const retried = await retry(api, runId);
  (await model.next('First')).reply('Done');
  await api.ended(retried.runId);
  await then('Third', (call) => call.reply('Done'));

  expect(await refusalOf(api, second)).toBe('session_moved_on');
  await api.ok('POST', `/v1/sessions/${sessionKey}/reset`);
  expect(await refusalOf(api, second)).toBe('session_reset');
  await api.ok('DELETE', `/v1/sessions/${sessionKey}`);
  expect(await refusalOf(api, second)).toBe('not_found');
});

test("a retry is its run's owner's or an admin's to ask for, and stays the owner's", async () => {
  const world = await startWorld();
  const [ann, bob] = [await world.as('ann'), await world.as('bob')];
  const operator = await world.as('operator', { scopes: ['operator.write'] });
  const { runId } = await ann.spawn('Work');
  await fail(world, 'Work');

  expect([await refusalOf(bob, runId), await refusalOf(operator, runId)]).toEqual(['not_found', 'not_controller']);
  const again = await retry(world.api, runId);
  expect(await ann.cancel(again.runId)).toMatchObject({ status: 'cancelled' });
  await world.api.ok('DELETE', '/v1/tokens/ann');
  expect(await refusalOf(world.api, again.runId)).toBe('revoked');
});

test("a spent budget takes a larger one, within the operator's, and an agent's stays", async () => {
  const world = await startWorld({ config: { budgets: { tree: { tokens: 90_000 } } } });
  const { api, model } = world;
  const { runId } = await api.spawn('Lead', { budget: { tokens: 10 } });
  expect(await api.ended(runId)).toMatchObject({ code: 'budget_exceeded' });

  expect(await refusalOf(api, runId)).toBe('budget_exceeded');
  const raised = await retry(api, runId, { budget: { tokens: 1e6 } });
  expect(await api.run(raised.runId)).toMatchObject({ budget: { tokens: 90_000 } });

  (await model.next('Lead')).reply(spawn('Ann', { budget: { tokens: 10 } }), yieldTurn());
  const ann = await runOf(api, 'Ann', { code: 'budget_exceeded' });
  expect(await refusalOf(api, ann.runId)).toBe('budget_exceeded');
  expect(await refusalOf(api, ann.runId, { budget: { tokens: 1e6 } })).toBe('budget_not_own');
});

test("a child's retry takes a place under its parent's cap, and the parent waits for it", async () => {
  const world = await startWorld({ config: { agents: { defaults: { subagents: { maxChildrenPerAgent: 1 } } } } });
  const { api, model } = world;
  const root = await lead(world, spawn('Ann'), yieldTurn());
  const ann = await fail(world, 'Ann');
  (await model.next('Lead')).reply(spawn('Bob'), yieldTurn());
  await runOf(api, 'Bob');
  expect(await refusalOf(api, ann.runId)).toBe('max_children');
  await finish(world, 'Bob');
  const concluding = await model.next('Lead');

  await retry(api, ann.runId);
  concluding.reply('Only Bob answered');

  await api.reaches(root.runId, { status: 'waiting' });
  await finish(world, 'Ann');
  expect((await model.next('Lead')).results.at(-1)).toMatchObject({ retryOf: ann.runId, result: 'Ann done' });
});

test('a child whose parent is done is retried, and its result stays with it', async () => {
  const world = await startWorld();
  await lead(world, spawn('Ann'), yieldTurn());
  const ann = await fail(world, 'Ann');
  await finish(world, 'Lead');

  expect((await retry(world.api, ann.runId)).note).toContain('delivered to nobody');

  expect(await finish(world, 'Ann')).toMatchObject({ retryOf: ann.runId, deliveryStatus: 'not_required' });
  expect(await allRuns(world.api)).toHaveLength(3);
});

test('a retried parent gets the results that it had not read, and its stopped children can follow it', async () => {
  const world = await startWorld();
  const { api, model } = world;
  const { runId } = await api.spawn('Lead');
  (await model.next('Lead')).reply(spawn('Ann'), spawn('Bob'));
  const doomed = await model.next('Lead');
  const [ann] = await Promise.all([finish(world, 'Ann'), model.next('Bob')]);
  doomed.fail(400);
  const bob = await runOf(api, 'Bob', { status: 'cancelled' });
  expect(await refusalOf(api, bob.runId)).toBe('parent_stopped');

  const again = await retry(api, runId);

  const told = await model.next('Lead');
  expect(told.results).toMatchObject([{ result: 'Ann done' }, { runId: bob.runId, status: 'cancelled' }]);
  await api.reaches(ann.runId, { deliveryStatus: 'delivered', parentRunId: again.runId });
  await retry(api, bob.runId);
  told.reply(yieldTurn());
  await finish(world, 'Bob');
  expect(answersIn(await model.next('Lead'))).toEqual(['Ann done', undefined, 'Bob done']);
});

test('a root run whose children go on is not retried, but the run that takes their results is', async () => {
  const world = await startWorld();
  const { api, model } = world;
  const { runId } = await lead(world, spawn('Ann'));
  await fail(world, 'Lead');
  expect(await refusalOf(api, runId)).toBe('children_running');
  await finish(world, 'Ann');
  (await model.next('Lead')).fail(400);
  const successor = await runOf(api, '', { status: 'failed' });

  expect(await refusalOf(api, runId)).toBe('session_moved_on');
  await retry(api, successor.runId);

  expect(answersIn(await model.next('Lead'))).toEqual(['Ann done']);
});

test('a retry job on the queue goes on with a run that timed out', async () => {
  const { api, model, producer } = await startWorld();
  const { add } = await producer();
  const { runId } = await add('spawn', { task: 'Slow', runTimeoutSeconds: 1 });
  await model.next('Slow');
  expect(await api.ended(runId)).toMatchObject({ status: 'timeout' });
  model.on('Slow', (call) => call.reply('Done'));

  const receipt = await add('retry', { runId });

  expect(await api.ended(receipt.runId)).toMatchObject({ retryOf: runId, result: 'Done' });
  expect((await add('retry', { runId, task: 'Other' })).error).toContain('task');
});
