import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { noSandbox } from '../../packages/machines/test/fixture.ts';
import { cliIn } from '../cli/processes.ts';
import { tool } from '../support/model.ts';
import { startWorld } from '../support/world.ts';
import { obeyCommands, repositoryAt, runIn, sh, worktreePath } from './projects-support.ts';

async function startShop(config = {}) {
  const world = await startWorld({ config });
  const app = repositoryAt(join(world.folder, 'app'));
  await world.api.ok('POST', '/v1/projects', { id: 'app', path: app });
  obeyCommands(world.model);
  const [acme, bolt] = await Promise.all(['acme', 'bolt'].map((name) => world.as(name, { projects: ['app'] })));
  return { ...world, app, acme, bolt };
}
const inApp = { projectId: 'app', worktreeName: 'fix' };

test.skipIf(noSandbox)(
  "guests of one project reach none of each other's work, and the operator merges it",
  async () => {
    const world = await startShop();
    const { api, app, acme, bolt } = world;
    await runIn(api, 'echo operator-mark > own.txt', { projectId: 'app' });
    const first = await runIn(acme, 'echo acme-mark > b.txt', inApp);
    const { head, repository } = first.worktree;
    await acme.ok('DELETE', worktreePath(first.sessionKey));
    // The operator is looking at it, and the project has moved on.
    sh(app, `git commit -qm second --allow-empty; git tag v2; git fetch -q ${repository} brood/fix:brood/review`);

    const look = `git log -1 --format=%s v2; git for-each-ref --format='%(refname)'; ls ${repository} 2>&-
    git cat-file --batch-all-objects --batch | grep -ac -e -mar[k]; git cat-file -e ${head} || echo absent`;
    const { result, worktree } = await runIn(bolt, look, inApp);
    expect(result).toBe('second\nrefs/heads/brood/fix\nrefs/heads/main\nrefs/tags/v2\n0\nabsent');
    expect(worktree.repository).not.toBe(repository);
    for (const worktreeBaseRef of ['brood/review', 'refs/brood/snapshots/fix', head])
      expect((await runIn(bolt, 'cat b.txt', { projectId: 'app', worktreeBaseRef })).error).toContain(
        'names no commit',
      );
    sh(app, 'git switch -q brood/review');
    expect((await runIn(bolt, 'cat b.txt', inApp)).error).toContain('none of its own branches');
    sh(
      app,
      'git switch -q main; git branch -qD brood/review; git reflog expire --expire=now --all; git gc -q --prune=now',
    );
    expect((await runIn(acme, 'cat b.txt', { projectId: 'app', worktreeBaseRef: 'brood/fix' })).result).toBe(
      'acme-mark',
    );

    const { brood } = await cliIn(world);
    expect((await api.ok('GET', `/v1/runs/${first.runId}/diff`)).patch).toContain('+acme-mark');
    expect((await brood(['worktree', 'merge', first.runId], { cwd: app })).stdout).toBe('brood/fix: merged\n');
    expect(sh(app, 'cat b.txt')).toBe('acme-mark');
  },
);

test.skipIf(noSandbox)("a guest's workspace and worktrees share one limit, and deleting makes room", async () => {
  const { model, acme, bolt } = await startShop({ principals: { maxDiskMb: 2 } });
  const fill = (name) => `head -c 1200000 /dev/zero > ${name}.local`;
  const { sessionKey } = await runIn(acme, fill('a'), inApp);
  await runIn(acme, fill('b'), { worktree: false });

  expect((await runIn(acme, 'true', inApp)).error).toContain('principals.maxDiskMb');
  expect((await runIn(acme, 'echo more > c', { worktree: false })).result).toContain('principals.maxDiskMb');
  await acme.spawn('Write');
  (await model.next('Write')).reply(tool('write', { path: 'c', content: 'more' }));
  expect((await model.next('Write')).toolResults[0]).toContain('principals.maxDiskMb');
  expect((await runIn(bolt, 'echo own | tee c', { worktree: false })).result).toBe('own');

  await runIn(acme, 'rm b.local', { worktree: false });
  expect((await runIn(acme, 'echo more > c; cat c', { worktree: false })).result).toBe('more');
  await acme.ok('DELETE', worktreePath(sessionKey));
  expect((await runIn(acme, `${fill('b')}; echo done | tee d`, { worktree: false })).result).toBe('done');
});

test.skipIf(noSandbox)(
  "neither a guest's commands nor its set-up read the operator's caches or registries, even with a network",
  async () => {
    const sandbox = { network: { allow: ['packages.example'] } };
    const { api, acme, app, folder } = await startShop({ agents: { defaults: { sandbox } } });
    sh(folder, 'mkdir -p cargo/registry; echo private-crate > cargo/registry/crate');
    vi.stubEnv('CARGO_HOME', join(folder, 'cargo'));
    vi.stubEnv('PIP_INDEX_URL', 'https://packages.example/token/simple');
    onTestFinished(() => vi.unstubAllEnvs());
    const read = '(cat ~/.cargo/registry/crate 2>&- || echo absent; printenv PIP_INDEX_URL || echo none)';
    await api.ok('DELETE', '/v1/projects/app');
    await api.ok('POST', '/v1/projects', { id: 'app', path: app, setup: `${read} > seen.txt` });

    const look = `cat seen.txt; ${read}`;
    expect((await runIn(api, look, inApp)).result).toMatch(/^(private-crate\nhttps:\S+\n?){2}$/);
    expect((await runIn(acme, look, inApp)).result).toBe('absent\nnone\nabsent\nnone');
  },
);

test.skipIf(noSandbox)("a guest's set-up does not reach the host's own ports, and an admin's does", async () => {
  const { api, app, acme } = await startShop();
  const setup = `node -e "fetch('${api.url}/healthz').then((r) => r.status, () => 'refused').then(console.log)" > made.local`;
  await api.ok('DELETE', '/v1/projects/app');
  await api.ok('POST', '/v1/projects', { id: 'app', path: app, setup });

  expect((await runIn(api, 'cat made.local', inApp)).result).toBe('200');
  expect((await runIn(acme, 'cat made.local', inApp)).result).toBe('refused');
  const carried = await acme.request('POST', '/v1/spawns', {
    task: 'x',
    ...inApp,
    worktree: true,
    worktreeCarryChanges: true,
  });
  expect([carried.status, carried.body.error]).toEqual([403, expect.stringContaining('only what is committed')]);
});
