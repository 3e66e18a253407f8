import { join } from 'node:path';
import { localMachine, runCommand, sandboxProblem } from '@brood/machines';
import { expect, test } from 'vitest';
import { removeWorktree, restoreWorktree, syncWorktree } from './index.ts';
import { BUSY_CHILD, COMMIT, contentsOf, project, sh, stateOf } from './testing/fixtures.ts';

test.skipIf(await sandboxProblem())('a sandboxed child can commit, but cannot change the repository', async () => {
  const { repo, dataDir, create } = project();
  const worktree = await create({ source: join(repo, 'src') });
  const { path: root, cwd, readable, writable } = worktree;
  async function inSandbox(command, workdir = root) {
    const machine = localMachine({
      root,
      readable,
      writable,
      hidden: [dataDir],
      isWorktree: true,
      sandbox: { network: false },
    });
    const { output, outcome } = await runCommand(machine, {
      command: `set -e; ${command}`,
      workdir,
      timeoutMs: 30_000,
    });
    await machine.close();
    expect(outcome, output).toEqual({ status: 'exited', exitCode: 0 });
    return output.trim();
  }
  const before = contentsOf(repo);

  await inSandbox('echo more >> main.c; git commit -qam "from a folder"', cwd);
  await inSandbox(`git branch -f main; ${BUSY_CHILD}`);
  await inSandbox(`if touch '${readable[0]}/planted' || cat '${repo}/.git/config' || cat ../index; then exit 1; fi`);
  expect(contentsOf(repo)).toBe(before);

  await syncWorktree(worktree);
  expect(sh(repo, 'git log --format=%s main..brood/task')).toBe('on the given branch\nfrom a folder');
  const state = stateOf(root);
  await removeWorktree(worktree);
  await restoreWorktree(worktree);
  expect(stateOf(root)).toBe(state);
  expect(await inSandbox(COMMIT)).toBe(sh(root, 'git rev-parse HEAD'));
});
