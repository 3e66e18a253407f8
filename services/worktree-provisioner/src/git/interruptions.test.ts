import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { abandonCreation, deliverWorktree, removeWorktree, restoreWorktree, syncWorktree } from './index.ts';
import { BUSY_CHILD, COMMIT, project, sh, stateOf } from './testing/fixtures.ts';

/** Starts a call in a process of its own. Once that is interrupted, gives a way to wait for its end; else undefined. */
async function interrupt(call, argument, step, signal) {
  const args = [
    join(import.meta.dirname, 'testing/interrupted-call.ts'),
    JSON.stringify({ call, argument, step, signal }),
  ];
  const child = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'inherit'] });
  onTestFinished(() => void child.kill('SIGKILL'));
  const closed = once(child, 'close');
  const [said] = await Promise.race([once(child.stdout, 'data'), closed]);
  expect(String(said)).toMatch(/^(interrupted|done)$/);
  if (String(said) === 'done') return undefined;
  return async () => {
    child.kill('SIGCONT');
    expect(await closed).toEqual(signal === 'SIGKILL' ? [null, 'SIGKILL'] : [0, null]);
  };
}

/** Runs the scenario with an interruption at the first step, then the second, until the call has no step left. */
async function atEachStep(signal, scenario) {
  let step = 1;
  while (await scenario((call, argument) => interrupt(call, argument, step, signal))) step++;
  expect(step).toBeGreaterThan(5);
}

// Until it thaws, a frozen call is the same as a dead one, so each scenario checks the repeat first.
describe('a call is interrupted at each step, and repeated', () => {
  test.each(['SIGKILL', 'SIGSTOP'])('creating, interrupted by %s', (signal) =>
    atEachStep(signal, async (start) => {
      const { repo, request, create, branches, leftoverFiles } = project();
      const finish = await start('createWorktree', request);
      sh(repo, COMMIT);
      const worktree = await create();
      sh(worktree.path, 'echo work > new.txt');
      await finish?.();

      expect(sh(worktree.path, 'git status -sb; git rev-parse HEAD')).toBe(
        `## brood/task\n?? new.txt\n${worktree.base}`,
      );
      expect(sh(repo, 'git rev-parse brood/task')).toBe(worktree.base);
      expect(await create()).toEqual(worktree);
      expect(branches()).toEqual(['brood/task', 'main']);
      expect(leftoverFiles()).toEqual([]);
      return finish;
    }),
  );

  test('creating, and it is then abandoned', () =>
    atEachStep('SIGKILL', async (start) => {
      const { repo, dataDir, request } = project();
      const finish = await start('createWorktree', request);
      await finish?.();

      const made = await abandonCreation(request);

      if (made) expect(sh(made.path, 'git status -sb')).toBe('## brood/task');
      else
        expect(
          sh(repo, `git for-each-ref --format='%(refname)'; find '${dataDir}' -mindepth 2 ! -name .attempts`),
        ).toBe('refs/heads/main');
      return finish;
    }));

  test('syncing, while the child goes on', async () => {
    const { repo, create, leftoverFiles } = project();
    const worktree = await create();
    await atEachStep('SIGSTOP', async (start) => {
      sh(worktree.path, COMMIT);
      const finish = await start('syncWorktree', worktree);
      const head = sh(worktree.path, COMMIT);
      await syncWorktree(worktree);
      expect(sh(repo, 'git rev-parse brood/task')).toBe(head);
      await finish?.();
      expect(sh(repo, 'git rev-parse brood/task')).toBe(head);
      return finish;
    });
    await removeWorktree(worktree);
    expect(leftoverFiles()).toEqual([]);
  });

  test.runIf(process.env.BROOD_SLOW_TESTS).each(['SIGKILL', 'SIGSTOP'])(
    'committing for a child, interrupted by %s',
    (signal) =>
      atEachStep(signal, async (start) => {
        const { repo, create } = project();
        const worktree = await create();
        sh(worktree.path, 'echo left > new.txt');
        const finish = await start('deliverWorktree', worktree);
        // As if the time for which a lock is respected had passed.
        sh(worktree.path, "find .git -name '*.lock' -exec touch -t 202001010000 {} +");
        await deliverWorktree(worktree, 'A subject');
        expect(sh(repo, 'git log --format=%s main..brood/task; git show brood/task:new.txt')).toBe('A subject\nleft');
        const head = sh(worktree.path, COMMIT);
        await finish?.();
        expect(sh(worktree.path, 'git status -s; git fsck --no-dangling; git rev-parse HEAD')).toBe(head);
        return finish;
      }),
  );

  test('removing, and the checkout is then restored and changed', async () => {
    const { create, leftoverFiles } = project();
    const worktree = await create();
    sh(worktree.path, BUSY_CHILD);
    await atEachStep('SIGSTOP', async (start) => {
      const saved = stateOf(worktree.path);
      const finish = await start('removeWorktree', worktree);
      await removeWorktree(worktree);
      expect(existsSync(worktree.path)).toBe(false);
      await restoreWorktree(worktree);
      expect(stateOf(worktree.path)).toBe(saved);
      expect(leftoverFiles()).toEqual([]);

      const changed = sh(worktree.path, 'echo again >> later.txt; cat later.txt');
      await finish?.();
      expect(sh(worktree.path, 'cat later.txt')).toBe(changed);
      expect(leftoverFiles()).toEqual([]);
      return finish;
    });
  });

  test('restoring, and the checkout is then changed', async () => {
    const { create, leftoverFiles } = project();
    const worktree = await create();
    sh(worktree.path, BUSY_CHILD);
    await atEachStep('SIGSTOP', async (start) => {
      const saved = stateOf(worktree.path);
      await removeWorktree(worktree);
      const finish = await start('restoreWorktree', worktree);
      await restoreWorktree(worktree);
      expect(stateOf(worktree.path)).toBe(saved);
      expect(leftoverFiles()).toEqual([]);

      sh(worktree.path, 'echo again >> later.txt');
      const changed = stateOf(worktree.path);
      await finish?.();
      expect(stateOf(worktree.path)).toBe(changed);
      expect(leftoverFiles()).toEqual([]);
      return finish;
    });
  });
});

test('a git killed halfway through claiming a name leaves no lock after the repeat', async () => {
  const { repo, dataDir, create, branches, leftoverFiles } = project();
  const worktree = await create();
  sh(dataDir, 'rm -rf worktrees');
  sh(repo, `${COMMIT}; cd .git/refs/heads/brood; mv task task.lock; touch -t 202001010000 task.lock`);

  expect((await create({ id: 'rival' })).name).not.toBe('task');
  expect(await create()).toEqual(worktree);
  expect(branches()).toContain('brood/task');
  expect(leftoverFiles()).toEqual([]);
});
