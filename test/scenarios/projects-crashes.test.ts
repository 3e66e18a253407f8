// `kill -9` of one of two provisioners. Each kill costs a lease, so all steps are tried only with BROOD_SLOW_TESTS=1.
import { existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { noSandbox } from '../../packages/machines/test/fixture.ts';
import { sessionPath } from '../support/spawning.ts';
import { prepareWorld } from '../support/world.ts';
import { exec, obeyCommands, repositoryAt, runIn, sh, startGitServer, worktreePath } from './projects-support.ts';

const EVERY_STEP = Boolean(process.env.BROOD_SLOW_TESTS);
const OTHERS = ['gateway', 'spawn-admission', 'run-executor', 'completion-announcer'];

/** The provisioners' git kills its caller once, just after it has run the command that `dieAfter` names. */
async function startReplicas(count, config = () => ({})) {
  const world = await prepareWorld({
    config: async (places) => ({ executor: { leaseSeconds: 2 }, ...(await config(places)) }),
  });
  const bin = join(world.folder, 'bin');
  mkdirSync(bin);
  const script = `#!/bin/sh
    ${sh(bin, 'command -v git')} "$@"; code=$?
    for word in "$@"; do case $word in *[!a-z-]* | '') ;; *) rm "${bin}/after-$word" 2> /dev/null && kill -9 $PPID ;; esac; done
    exit $code`;
  writeFileSync(join(bin, 'git'), script, { mode: 0o755 });
  const launch = () => world.launch('worktree-provisioner', { env: { PATH: `${bin}:${process.env.PATH}` } });
  const [{ api }, ...replicas] = await Promise.all([world.inProcess(OTHERS), ...Array.from({ length: count }, launch)]);
  repositoryAt(world.workspace);
  return {
    ...world,
    api,
    replicas,
    dieAfter: (command) => writeFileSync(join(bin, `after-${command}`), ''),
    deaths: () => replicas.filter(({ child }) => child.signalCode === 'SIGKILL').length,
    litter: () => [
      ...sh(world.folder, 'find . -name "*.lock" ! -name _.lock -o -name "*.draft-*"').split('\n').filter(Boolean),
      ...readdirSync(join(world.dataDir, 'worktrees/.attempts')),
    ],
  };
}

const STEPS = [
  ['create', 'update-ref'],
  ...['rev-parse', 'read-tree'].map((command) => ['create', command]),
  ...['commit-tree', 'pack-objects', 'unpack-objects', 'update-ref'].map((command) => ['save', command]),
  ...['hash-object', 'update-ref', 'cat-file'].map((command) => ['remove', command]),
  ['restore', 'read-tree'],
];

test.skipIf(noSandbox).each(EVERY_STEP ? STEPS : STEPS.slice(0, 1))(
  'a kill in "%s", after git %s, loses nothing and leaves nothing',
  async (fatalPhase, command) => {
    const { api, model, workspace, dataDir, dieAfter, deaths, litter } = await startReplicas(2);
    const begin = (phase) => phase === fatalPhase && dieAfter(command);

    begin('create');
    const { runId, childSessionKey } = await api.spawn('Ann', { worktree: true, worktreeName: 'fix' });
    (await model.next('Ann')).reply(exec('echo second > a.txt; git commit -qam second; echo draft > b.txt'));
    const last = await model.next('Ann');
    begin('save');
    last.reply('Done');
    const { worktree } = await api.ended(runId);
    begin('remove');
    await api.ok('DELETE', worktreePath(childSessionKey));
    expect(existsSync(worktree.path)).toBe(false);
    begin('restore');
    await api.ok('POST', `${worktreePath(childSessionKey)}/restore`);

    expect(deaths()).toBe(1);
    expect(worktree).toMatchObject({ head: sh(workspace, 'git rev-parse brood/fix'), diffstat: { files: 2 } });
    expect(sh(workspace, 'git branch --format="%(refname:short)"; git status --short')).toBe('brood/fix\nmain');
    expect(sh(workspace, 'git show brood/fix:b.txt; git rev-list --count main..brood/fix')).toBe('draft\n2');
    expect(sh(worktree.path, 'cat a.txt b.txt')).toBe('second\ndraft');
    expect(sh(dataDir, 'ls worktrees').split('\n')).toHaveLength(1);
    expect(litter()).toEqual([]);
  },
);

test.skipIf(noSandbox).each(['update-ref', ...(EVERY_STEP ? ['read-tree', 'set-up'] : [])])(
  'a session that is deleted after a kill in %s leaves no checkout, branch or record',
  async (step) => {
    const setup = 'touch begun.local; sleep 600';
    const world = await startReplicas(1, () => ({ projects: { app: { path: 'workspace', setup } } }));
    const { api, dataDir, workspace, redis, replicas, dieAfter, deaths, litter, inProcess } = world;
    dieAfter(step);
    const { childSessionKey } = await api.spawn('Ann', { worktree: true, projectId: 'app' });
    if (step === 'set-up') {
      await expect.poll(() => sh(dataDir, 'find . -name begun.local')).toContain('/checkout/');
      await replicas[0].kill();
    }
    await expect.poll(deaths).toBe(1);

    await api.ok('DELETE', sessionPath(childSessionKey));
    await inProcess(['worktree-provisioner']);

    await expect.poll(() => redis.keys('*deleted:*')).toEqual([]);
    expect([sh(dataDir, 'ls worktrees'), litter()]).toEqual(['', []]);
    expect(sh(workspace, "git for-each-ref --format='%(refname)'")).toBe('refs/heads/main');
  },
);

test.skipIf(noSandbox || !EVERY_STEP)('a restore that is killed in set-up, and then cancelled, is undone', async () => {
  const setup = 'test ! -e b.txt || { touch begun.local; sleep 600; }';
  const world = await startReplicas(1, () => ({ projects: { app: { path: 'workspace', setup } } }));
  const { api, model, replicas, inProcess } = world;
  obeyCommands(model);
  const { sessionKey, worktree } = await runIn(api, 'touch b.txt', { projectId: 'app' });
  await api.ok('DELETE', worktreePath(sessionKey));
  const { runId } = await api.send(sessionKey, 'Again');
  await expect.poll(() => existsSync(join(worktree.path, 'begun.local'))).toBe(true);

  await replicas[0].kill();
  await api.cancel(runId);
  await inProcess(['worktree-provisioner']);

  await expect.poll(() => existsSync(worktree.path)).toBe(false);
});

test.skipIf(noSandbox || !EVERY_STEP)('a kill in a first clone leaves no draft', async () => {
  let server: Awaited<ReturnType<typeof startGitServer>>;
  const { api, model, dieAfter, deaths, litter } = await startReplicas(2, async ({ folder }) => {
    server = await startGitServer(folder, 'made-up-token');
    return { gitHosts: { [server.host]: { token: 'made-up-token', allowHttp: true } } };
  });

  dieAfter('fetch');
  await api.spawn('Ann', { visible: true, projectGitUrl: server.urlOf('workspace') });
  await model.next('Ann');

  expect([deaths(), litter()]).toEqual([1, []]);
});

test.skipIf(noSandbox || !EVERY_STEP).each(['goes on', 'was cancelled meanwhile'])(
  'after a kill in set-up, a run that %s is left with no half-made worktree',
  async (fate) => {
    const setup = 'test -e begun.local || { touch begun.local; sleep 600; }; echo ready > made.local';
    const world = await startReplicas(1, () => ({ projects: { app: { path: 'workspace', setup } } }));
    const { api, model, dataDir, replicas, inProcess } = world;
    const found = (name) => sh(dataDir, `find . -name ${name}`);
    const { runId } = await api.spawn('Ann', { worktree: true, projectId: 'app' });
    await expect.poll(() => found('begun.local')).toContain('/checkout/');

    await replicas[0].kill();
    if (fate !== 'goes on') await api.cancel(runId);
    await inProcess(['worktree-provisioner']);

    if (fate !== 'goes on') return expect.poll(() => found('checkout')).toBe('');
    await model.next('Ann');
    expect(found('made.local')).toContain('/checkout/');
  },
);
