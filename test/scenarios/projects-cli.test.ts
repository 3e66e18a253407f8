import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { noSandbox } from '../../packages/machines/test/fixture.ts';
import { cliIn, failure } from '../cli/processes.ts';
import { startWorld } from '../support/world.ts';
import { obeyCommands, repositoryAt, runIn } from './projects-support.ts';

test('a repository is registered, worked on, and forgotten from the command line', async ({ skip }) => {
  skip(Boolean(noSandbox));
  const world = await startWorld();
  const { brood, json } = await cliIn(world);
  const app = repositoryAt(join(world.folder, 'My App'));
  const namesake = repositoryAt(join(world.folder, 'other/my-app'));
  obeyCommands(world.model);

  const added = await brood(['project', 'add', '.', '--setup', 'echo ready > made.local'], { cwd: app });
  expect(added.stdout).toBe(`Registered ${app} as my-app.\n`);
  expect(await brood(['project', 'add', namesake])).toMatchObject(failure('--id'));
  expect((await brood(['project', 'ls'])).stdout).toBe(`my-app\t${app}\techo ready > made.local\t-\t-\n`);

  const { runId, worktree } = await runIn(world.api, 'cp made.local a.txt', {
    projectId: 'my-app',
    worktreeName: 'fix',
  });
  expect((await brood(['worktree', 'rm', runId.slice(0, 6)])).stdout).toContain('refs/brood/snapshots/fix');
  expect((await brood(['worktree', 'ls'])).stdout).toMatch(`${runId}\tremoved\tbrood/fix\t`);
  expect((await brood(['worktree', 'diff', 'last'])).stdout).toMatch(/-first\n\+ready\n$/);
  expect(await brood(['worktree', 'rm', 'brood/other'])).toMatchObject(failure('no recent worktree'));
  expect((await brood(['worktree', 'restore', 'brood/fix'])).stdout).toBe(`${worktree.path}\n`);
  expect(existsSync(worktree.path)).toBe(true);

  const spawned = await brood(['spawn', '--project', 'my-app', '--wait', '$ tee copy < made.local']);
  expect(spawned.stdout).toBe('ready\n');
  expect(spawned.stderr).toMatch(/^Its work is on the branch brood\/\S+\.$/m);

  expect(await json(['project', 'rm', 'my-app'])).toMatchObject({ id: 'my-app' });
  expect(await world.api.ok('GET', '/v1/projects')).toEqual({ projects: [] });
});
