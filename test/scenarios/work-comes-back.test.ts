// A child's work is on its branch by the time that its run reads as ended, and its parent can merge it.
import { describe, expect, test } from 'vitest';
import { noSandbox } from '../../packages/machines/test/fixture.ts';
import { lead } from '../support/delegation.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { allBut, noCloud, PLACED, startPlacing } from '../support/placement.ts';
import { prepareWorld, startWorld } from '../support/world.ts';
import { exec, repositoryAt, sh } from './projects-support.ts';

const write = (path, content) => tool('write', { path, content });

test('however a run ends, it reads as running until a provisioner has put its work on the branch', async () => {
  const { model, workspace, inProcess, producer } = await prepareWorld();
  repositoryAt(workspace);
  const { api } = await inProcess(allBut('worktree-provisioner'));
  const provisioner = await inProcess(['worktree-provisioner']);
  const queue = await producer();
  async function leaveFile(name) {
    const request = { task: name, worktree: true, worktreeName: name };
    const receipt = await (name === 'queued' ? queue.add('spawn', request) : api.spawn(name, request));
    (await model.next(name)).reply(write(`${name}.txt`, name));
    return { ...receipt, call: await model.next(name) };
  }
  const names = ['done', 'deleted', 'cancelled', 'queued'];
  const [done, deleted, cancelled, byQueue] = await Promise.all(names.map(leaveFile));

  const saved = { status: 'cancelled', worktree: { diffstat: { files: 1 } } };
  expect(await api.cancel(cancelled.runId)).toMatchObject(saved);
  expect(await queue.add('cancel', { runId: byQueue.runId })).toMatchObject(saved);
  await provisioner.stop();
  await api.ok('DELETE', `/v1/sessions/${deleted.childSessionKey}`);
  done.call.reply('Done');
  await expect.poll(async () => (await api.ok('GET', `/v1/sessions/${done.childSessionKey}`)).activeRunIds).toEqual([]);
  await api.send(done.childSessionKey, 'Again');
  for (const { runId } of [done, deleted]) {
    const run = await api.run(runId);
    expect([run.status, run.endedAt, run.result]).toEqual(['running', undefined, undefined]);
  }
  expect((await api.ok('GET', '/v1/runs?status=done')).runs).toEqual([]);
  expect((await api.ok('GET', '/v1/runs?status=running')).runs).toHaveLength(2);
  expect(model.calls('done')).toHaveLength(2);

  await inProcess(['worktree-provisioner']);
  await expect.poll(async () => (await api.run(done.runId)).status, { interval: 1 }).toBe('done');
  expect(sh(workspace, 'git merge -q brood/done; cat done.txt')).toBe('done');
  await expect.poll(async () => (await api.request('GET', `/v1/runs/${deleted.runId}`)).status).toBe(404);
  expect(sh(workspace, 'git merge -q brood/deleted brood/cancelled >&2; cat deleted.txt cancelled.txt')).toBe(
    'deletedcancelled',
  );
  await model.next('done');
});

describe.skipIf(noSandbox)('a sandboxed parent', () => {
  test.each([
    ['the source checkout', {}],
    ['a worktree of its own', { worktree: true, worktreeName: 'lead' }],
  ])("in %s reads its children's diffs, merges by name, and resolves a conflict", async (_, args) => {
    const { api, model, workspace } = await startWorld();
    repositoryAt(workspace);
    const { runId } = await api.spawn('Lead', args);
    const child = (name) => spawn(name, { worktree: true, taskName: name });
    for (const name of ['ann', 'bob'])
      model.on(name, (call) => call.reply(call.step ? 'Done' : write('a.txt', `${name}\n`)));
    (await model.next('Lead')).reply(child('ann'), child('bob'), child('idle'), yieldTurn());

    (await model.next('idle')).reply('Nothing to do');

    const woken = await model.next('Lead');
    const notes = Object.fromEntries(woken.results.map(({ worktree }) => [worktree.branch, worktree.note]));
    expect(notes).toMatchObject({
      'brood/ann': expect.stringContaining('uncommitted'),
      'brood/idle': 'It changed nothing, so there is no branch.',
    });
    woken.reply(
      tool('subagents', { action: 'diff', runId: 'bob' }),
      exec('git diff HEAD...brood/ann | tail -1; git merge -q brood/ann; git merge brood/bob'),
    );
    const clashed = await model.next('Lead');
    expect(clashed.toolResults).toMatchObject([
      { text: expect.stringContaining('+bob') },
      expect.stringMatching(/^\+ann\n.*CONFLICT/s),
    ]);
    clashed.reply(
      exec('echo both > a.txt; git commit -qam merged; git branch --list brood/[bi]*; git log -1 --format=%an'),
    );
    const merged = await model.next('Lead');
    expect(merged.toolResults).toEqual(['  brood/bob\nAda "A" Lovelace\n[exit code 0]']);
    merged.reply('Merged');

    const { worktree } = await api.ended(runId);
    const merge = worktree?.branch ?? 'main';
    expect(sh(workspace, `git show ${merge}:a.txt`)).toBe('both');

    model.on('idle', (call) => call.reply(call.toolResults[0] ?? exec(`git merge -q ${merge}; cat a.txt`)));
    const idle = woken.results.find(({ taskName }) => taskName === 'idle');
    expect((await api.ended((await api.send(idle.sessionKey, 'Catch up')).runId)).result).toMatch(/^both/);
  });
});

test('a spawn from a dirty checkout says so or carries the edits, and a later run in its worktree is saved too', async () => {
  const world = await startWorld();
  const { model, workspace } = world;
  sh(repositoryAt(workspace), 'echo edited > a.txt; echo KEY=1 | tee .env > .env.production');
  model.on(/Plain|Carry/, (call) => call.reply(call.step ? call.toolResults[0] : tool('read', { path: 'a.txt' })));
  await lead(
    world,
    spawn('Plain', { worktree: true }),
    spawn('Carry', { worktree: true, worktreeCarryChanges: true }),
    yieldTurn(),
  );

  const woken = await model.next('Lead');
  expect(woken.results).toMatchObject([
    { result: 'first', worktree: { note: expect.stringContaining('started from: a.txt. ') } },
    { result: 'edited', worktree: { note: expect.stringContaining('Its base is a commit of the uncommitted') } },
  ]);

  const { path, branch } = woken.results[0].worktree;
  model.on('Fix', (call) => call.reply(call.step ? 'Fixed' : write('b.txt', 'fixed')));
  woken.reply(spawn('Fix', { cwd: path }), yieldTurn());
  expect((await model.next('Lead')).results[2].worktree).toMatchObject({ branch, diffstat: { files: 1 } });
  expect(sh(workspace, `git show ${branch}:b.txt`)).toBe('fixed');
});

test.skipIf(noCloud)(
  "a placed child has the repository's user, hooks and tags, is checked there, and goes on from the commit made for it",
  async () => {
    const { api, model, work, inRepository } = await startPlacing();
    inRepository(
      `git tag -am one v1; printf '#!/bin/sh\\necho hook ran' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit`,
    );
    const { runId, childSessionKey } = await api.spawn('Ann', { ...PLACED, worktreeName: 'far', check: 'cat b.txt' });
    const first = await model.next('Ann');
    expect(first.environments[0]).toContain('on the branch brood/far,');
    first.reply('Done, I think');
    (await work('Ann', write('b.txt', 'left'))).reply('Done');
    const { worktree, check } = await api.ended(runId);
    expect(check).toMatchObject({ status: 'passed', attempts: 2 });
    expect(inRepository('git show brood/far:b.txt')).toBe('left');

    const again = await api.send(childSessionKey, 'Again');
    const script =
      'git status -s; git commit -qm own --allow-empty; git describe --abbrev=0; git diff --name-only main...HEAD';
    const call = await work('Ann', exec(script));
    expect(call.toolResults).toEqual(['hook ran\nv1\nb.txt\n[exit code 0]']);
    call.reply('Done');

    expect((await api.ended(again.runId)).worktree.error).toBeUndefined();
    expect(inRepository('git rev-parse brood/far~; git log -1 --format=%an brood/far')).toBe(
      `${worktree.head}\nAda "A" Lovelace`,
    );
  },
);
