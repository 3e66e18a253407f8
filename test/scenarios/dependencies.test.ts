import { readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { noSandbox, sleeper } from '../../packages/machines/test/fixture.ts';
import { contentsOf } from '../../services/worktree-provisioner/src/git/testing/fixtures.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { startWorld } from '../support/world.ts';
import { exec, obeyCommands, repositoryAt, runIn, sh, worktreePath } from './projects-support.ts';

/** A workspace package and an installed one. Git is not told to ignore `node_modules`. */
const INSTALL = `mkdir -p node_modules/dep node_modules/.bin; echo installed > node_modules/dep/index.d.ts
  echo old > node_modules/dep/old; ln -s ../lib node_modules/lib
  printf '#!/bin/sh\\ncat "%s/lib/code"\\n' "$PWD" > node_modules/.bin/show; chmod +x node_modules/.bin/show`;

async function startInstalled(config = {}) {
  const world = await startWorld({ config });
  repositoryAt(world.workspace, 'mkdir lib; echo source > lib/code');
  sh(world.workspace, INSTALL);
  obeyCommands(world.model);
  return { ...world, installed: () => contentsOf(join(world.workspace, 'node_modules')) };
}

describe.skipIf(noSandbox)("a worktree has its source's dependencies", () => {
  test('as its own view, for its tools, its later turns and its children, until it is removed', async () => {
    const { api, model, workspace, installed } = await startInstalled();
    const before = installed();
    const { runId, childSessionKey } = await api.spawn('Parent', { worktree: true });
    const step = async (...calls) => {
      call.reply(...calls);
      call = await model.next('Parent');
      return call.toolResults.join('\n');
    };
    let call = await model.next('Parent');
    expect(JSON.stringify(call.body)).toContain('Its dependencies are installed: do not reinstall them.');

    expect(await step(tool('read', { path: 'node_modules/dep/index.d.ts' }))).toContain('installed');
    await step(tool('write', { path: 'node_modules/lib/code', content: 'parent\n' }));
    const change = 'echo patched > node_modules/dep/index.d.ts; rm node_modules/dep/old; git commit -qam mine';
    expect(await step(exec(`${change}; node_modules/.bin/show; git status --short`))).toMatch(
      /^parent\s+\[exit code 0]$/,
    );
    const look = '$ echo child > lib/code; node_modules/.bin/show; cat node_modules/dep/*; rm -r node_modules/dep';
    await step(spawn(look, { worktree: true }), yieldTurn());
    expect(call.results[0].result).toBe('child\npatched');
    expect(await step(exec('cat node_modules/dep/*'))).toMatch(/^patched\s+\[exit code 0]$/);
    call.reply('Done');

    const { worktree } = await api.ended(runId);
    expect(worktree.diffstat.files).toBe(1);
    await api.ok('DELETE', worktreePath(childSessionKey));
    const snapshot = worktree.branch.replace('brood/', 'refs/brood/snapshots/');
    expect(sh(workspace, `git ls-tree --name-only ${snapshot}`)).not.toContain('node_modules');
    expect(readdirSync(dirname(worktree.path))).not.toContain('layers');
    expect(installed()).toBe(before);
  });

  test('as a copy, when it is not sandboxed', async () => {
    const { api, installed } = await startInstalled({ agents: { defaults: { sandbox: { mode: 'off' } } } });
    const before = installed();
    const run = await runIn(api, 'echo own > lib/code; node_modules/.bin/show; echo more >> node_modules/dep/old');
    expect([run.result, run.worktree.diffstat.files]).toEqual(['own', 1]);
    expect(installed()).toBe(before);
  });
});

test.skipIf(noSandbox)("watchers see a set-up's output as it comes, and a cancel stops it", async () => {
  const { command, count } = sleeper();
  const setup = `${command} & while sleep 0.1; do cat node_modules/dep/index.d.ts; done`;
  const { api, dataDir } = await startInstalled({ projects: { app: { path: 'workspace', setup } } });
  const { runId, childSessionKey } = await api.spawn('Never', { projectId: 'app', worktree: true });
  const events = await api.events(childSessionKey);
  await events.until((event) => event.type === 'setup' && event.runId === runId && event.text.includes('installed'));
  events.close();
  expect(count()).toBe(1);

  await api.cancel(runId);
  await expect.poll(count).toBe(0);
  await expect.poll(() => sh(dataDir, 'ls worktrees/*')).not.toMatch(/checkout|layers/);
});

test.skipIf(noSandbox)('set-up reaches only the allowed hosts, where there is a list', async () => {
  const { api, model } = await startWorld({
    config({ workspace, model }) {
      const setup = `curl -sSf --noproxy '' ${model.url}`;
      const sandbox = { network: { allow: ['localhost:1'] } };
      return { agents: { defaults: { sandbox } }, projects: { app: { path: repositoryAt(workspace), setup } } };
    },
  });
  const { error } = await runIn(api, 'true', { projectId: 'app' });
  expect(error).toContain(`${new URL(model.url).host}" to sandbox.network.allow`);
});
