import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { lead } from '../support/delegation.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { startWorld } from '../support/world.ts';
import { checkpointed, repositoryAt, sh } from './projects-support.ts';

const write = (path, content) => tool('write', { path, content });
const check = 'cat answer.txt; grep -q 42 answer.txt';

test('a failed check goes back to the child, and its requester is told what passed', async () => {
  const world = await startWorld();
  const { model } = world;
  await lead(world, spawn('Ann', { check }), yieldTurn());

  const first = await model.next('Ann');
  expect(first.said[0]).toContain(JSON.stringify(check));
  first.reply(write('answer.txt', 'forty-one'));
  (await model.next('Ann')).reply('Done, I think');
  const told = await model.next('Ann');
  expect(told.said.at(-1)).toMatch(/Your check failed.*Attempts left: 3.*\n.*exit code 1.*forty-one/);
  told.reply(write('answer.txt', '42'));
  (await model.next('Ann')).reply('Done now');

  expect((await model.next('Lead')).results).toMatchObject([
    { status: 'done', result: 'Done now', check: { command: check, status: 'passed', attempts: 2 } },
  ]);
});

test("a project's check fails the run after three tries to mend it, and the work is kept", async () => {
  const { api, model, folder } = await startWorld();
  const path = repositoryAt(join(folder, 'shop'), 'mkdir lib; touch lib/a');
  await api.ok('POST', '/v1/projects', { id: 'shop', path, check });
  model.on('Ann', (call) => call.reply(call.step === 0 ? write('answer.txt', 'wrong') : 'Done'));
  model.on('Bob', (call) => call.reply('Done'));
  const inProject = async (task, args = {}) =>
    api.ended((await api.spawn(task, { projectId: 'shop', worktree: true, ...args })).runId);

  const run = await inProject('Ann');

  expect(run).toMatchObject({
    status: 'failed',
    code: 'check_failed',
    partialResult: 'Done',
    check: { status: 'failed', attempts: 4, output: 'wrong' },
  });
  expect(model.calls('Ann')).toHaveLength(5);
  await expect.poll(() => sh(path, `git show ${run.worktree.branch}:answer.txt`)).toBe('wrong');
  // The spawn's own comes first, and a child that may not run commands cannot run the project's either.
  expect((await inProject('Bob', { check: 'true' })).check).toEqual({ command: 'true', status: 'passed', attempts: 1 });
  expect(await inProject('Bob', { tools: { deny: ['exec'] } })).toMatchObject({ check: { status: 'skipped' } });
});

test("a project's check runs in the project's folder, for a child that starts deeper", async () => {
  const { api, model, folder } = await startWorld();
  const path = repositoryAt(join(folder, 'shop'), 'mkdir lib; touch lib/a; echo 42 > answer.txt');
  await api.ok('POST', '/v1/projects', { id: 'shop', path, check });
  await api.spawn('Ann', { projectId: 'shop', worktree: true });

  (await model.next('Ann')).reply(spawn('Bob', { cwd: 'lib' }), yieldTurn());
  (await model.next('Bob')).reply('Done');

  expect((await model.next('Ann')).results).toMatchObject([{ check: { status: 'passed' } }]);
});

test('a check is confined like any command of the child, and is no way around a denied exec', async () => {
  const { api, model, folder, workspace } = await startWorld();
  model.on('Ann', (call) => call.reply('Done'));
  const checked = async (args) => api.ended((await api.spawn('Ann', args)).runId);

  const denied = await checked({ check: 'touch made', tools: { deny: ['exec'] } });
  await checked({ check: `touch ${folder}/outside; true` });

  expect(denied).toMatchObject({ code: 'check_failed', error: expect.stringContaining('exec') });
  expect(model.calls('Ann')).toHaveLength(1);
  expect([join(workspace, 'made'), join(folder, 'outside')].filter(existsSync)).toEqual([]);
});

test('a check that its executor leaves is run again, and the model is not asked again', async () => {
  const { api, model, workspace, brood, inProcess } = await startWorld();
  const { runId } = await api.spawn('Ann', { check: '[ -e begun ] || { touch begun; sleep 1000; }' });
  (await model.next('Ann')).reply('Done');
  await expect.poll(() => existsSync(join(workspace, 'begun'))).toBe(true);

  await brood.stop();

  const run = await (await inProcess()).api.ended(runId);
  expect(run).toMatchObject({ status: 'done', result: 'Done', check: { status: 'passed', attempts: 1 } });
  expect(model.calls('Ann')).toHaveLength(1);
});

test("a person's checkout is saved before a check changes it", async () => {
  const { api, model, workspace } = await startWorld();
  sh(repositoryAt(workspace), 'echo mine > a.txt');
  model.on('Ann', (call) => call.reply('Done'));

  await api.ended((await api.spawn('Ann', { check: 'git checkout -f' })).runId);

  expect(sh(workspace, 'cat a.txt')).toBe('first');
  expect(checkpointed(workspace, 'a.txt')).toEqual(['mine']);
});
