import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { contentsOf, initRepository, sh } from '../../services/worktree-provisioner/src/git/testing/fixtures.ts';
import { lead, runOf } from '../support/delegation.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { prepareWorld, startWorld } from '../support/world.ts';
import { exec } from './projects-support.ts';

const files = { 'a.txt': 'first' };

/** Makes the workspace a repository, and returns its one commit. */
const commitAll = (workspace) =>
  sh(workspace, `${initRepository()}; git add .; git commit -qm first; git rev-parse HEAD`);
const branchesOf = (workspace) => sh(workspace, 'git for-each-ref --format="%(refname:short)" refs/heads').split('\n');

test.each([
  ['hidden', {}],
  ['visible', { visible: true }],
])('a %s child works on a branch of its own, and its parent is told where', async (_, args) => {
  const world = await startWorld({ files });
  const { model, workspace } = world;
  const base = commitAll(workspace);
  await lead(world, spawn('Ann', { worktree: true, worktreeName: 'fix', ...args }), yieldTurn());

  (await model.next('Ann')).reply(exec('echo second > a.txt; git commit -qam second; git branch --show-current'));
  const committed = await model.next('Ann');
  expect(committed.toolResults[0]).toContain('brood/fix');
  committed.reply('Fixed');

  const [{ worktree }] = (await model.next('Lead')).results;
  expect(worktree).toMatchObject({ branch: 'brood/fix', base, head: sh(workspace, 'git rev-parse brood/fix') });
  expect(sh(workspace, 'git show brood/fix:a.txt; cat a.txt; git status --short')).toBe('second\nfirst');
});

test('the receipt does not wait for the worktree, and the first turn does', async () => {
  const { model, workspace, inProcess } = await prepareWorld({ files });
  commitAll(workspace);
  const { api } = await inProcess(['gateway', 'spawn-admission', 'run-executor', 'completion-announcer']);

  const { runId } = await api.spawn('Ann', { worktree: true });
  await api.spawn('Bob');

  expect((await model.next()).task).toBe('Bob');
  expect(await api.run(runId)).toMatchObject({ status: 'queued' });
  await inProcess(['worktree-provisioner']);
  await model.next('Ann');
  expect(existsSync((await api.run(runId)).worktree.path)).toBe(true);
});

test('twenty worktree spawns at once get twenty checkouts, and leave no stray branch or lock', async () => {
  const { api, model, workspace } = await startWorld({ files });
  commitAll(workspace);
  model.on('Ann', (call) => call.reply('Done'));

  const spawnAndWait = async () => api.ended((await api.spawn('Ann', { worktree: true, worktreeName: 'same' })).runId);
  const runs = await Promise.all(Array.from({ length: 20 }, spawnAndWait));

  expect(runs.filter(({ status }) => status !== 'done')).toEqual([]);
  expect(new Set(runs.map(({ worktree }) => worktree.path).filter(existsSync)).size).toBe(20);
  expect(new Set(runs.map(({ worktree }) => worktree.branch)).size).toBe(20);
  expect(branchesOf(workspace)).toEqual(['main']);
  expect(sh(workspace, 'find .git -name "*.lock"')).toBe('');
});

test.each([
  ['its base names no commit', commitAll, { worktreeBaseRef: 'nowhere' }, 'nowhere'],
  ['the workspace is no repository', () => {}, {}, 'repository'],
])('when %s the run fails, its parent is told, and the source is untouched', async (_, prepare, args, cause) => {
  const world = await startWorld({ files });
  prepare(world.workspace);
  const before = contentsOf(world.workspace);

  await lead(world, spawn('Ann', { worktree: true, ...args }), yieldTurn());

  const { results } = await world.model.next('Lead');
  expect(results).toMatchObject([{ status: 'failed', error: expect.stringContaining(cause) }]);
  expect(world.model.calls('Ann')).toEqual([]);
  expect(contentsOf(world.workspace)).toBe(before);
});

test.each([
  [{ worktreeName: 'fix' }, 'worktreeName'],
  [{ worktreeBaseRef: 'main' }, 'worktreeBaseRef'],
  [{ worktree: true, worktreeName: 'Not/Valid' }, 'worktreeName'],
  [{ worktree: true, runtime: 'acp' }, /acp/i],
])('%j is refused', async (args, cause) => {
  const { api } = await startWorld();

  const { body } = await api.request('POST', '/v1/spawns', { task: 'Ann', ...args });

  expect(body.error).toMatch(cause);
});

test('the base is the ref that was asked for, else the head of the requester’s own checkout, and stays pinned', async () => {
  const { api, model, workspace } = await startWorld({ files });
  const first = commitAll(workspace);
  const second = sh(workspace, 'git tag v1; echo unpushed > a.txt; git commit -qam second; git rev-parse HEAD');
  const baseOf = async (task) => (await api.run((await runOf(api, task)).runId)).worktree.base;

  await api.spawn('Old', { worktree: true, worktreeBaseRef: 'v1' });
  await api.spawn('Middle', { worktree: true });
  const [, middle] = await Promise.all([model.next('Old'), model.next('Middle')]);
  sh(workspace, 'git commit -qm third --allow-empty; git tag -f v1');
  middle.reply(exec('echo by the middle > a.txt; git commit -qam middle; git rev-parse HEAD'));
  const committed = await model.next('Middle');
  committed.reply(spawn('Leaf', { worktree: true }), yieldTurn());
  (await model.next('Leaf')).reply(tool('read', { path: 'a.txt' }));

  expect((await model.next('Leaf')).toolResults[0]).toContain('by the middle');
  expect([await baseOf('Old'), await baseOf('Middle')]).toEqual([first, second]);
  expect(committed.toolResults[0]).toContain(await baseOf('Leaf'));
});

test('cleanup "delete" snapshots and removes the worktree, and a send brings all of it back', async () => {
  const { api, model, workspace } = await startWorld({ files });
  commitAll(workspace);
  const { runId, childSessionKey } = await api.spawn('Ann', { worktree: true, worktreeName: 'fix', cleanup: 'delete' });
  (await model.next('Ann')).reply(tool('write', { path: 'untracked.txt', content: 'a draft' }));
  (await model.next('Ann')).reply('Done');
  const { worktree } = await api.ended(runId);

  await expect.poll(() => existsSync(worktree.path)).toBe(false);
  expect(sh(workspace, 'git show refs/brood/snapshots/fix:untracked.txt')).toBe('a draft');

  await api.send(childSessionKey, 'Again');
  (await model.next('Ann')).reply(tool('read', { path: 'untracked.txt' }));
  expect((await model.next('Ann')).toolResults).toEqual(['a draft']);
});
