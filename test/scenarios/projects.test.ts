import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { noSandbox } from '../../packages/machines/test/fixture.ts';
import { initRepository } from '../../services/worktree-provisioner/src/git/testing/fixtures.ts';
import { runOf } from '../support/delegation.ts';
import { spawn, yieldTurn } from '../support/model.ts';
import { conversationOf } from '../support/spawning.ts';
import { startWorld } from '../support/world.ts';
import { exec, obeyCommands, repositoryAt, runIn, sh, worktreePath } from './projects-support.ts';

/** The workspace is a repository, and so is the project `app`. */
async function startProjects({ script = ':', setup = undefined, config = {} } = {}) {
  const world = await startWorld({ config });
  repositoryAt(world.workspace, `echo workspace > name.txt; ${script}`);
  const app = repositoryAt(join(world.folder, 'my 项目'), `echo app > name.txt; ${script}`);
  await world.api.ok('POST', '/v1/projects', { id: 'app', path: app, setup });
  obeyCommands(world.model);
  return { ...world, app };
}

/** The results that a parent, spawned with `args`, gets from these spawns, by label. */
async function resultsBelow({ api, model }, args, ...spawns) {
  await api.spawn('Parent', args);
  (await model.next('Parent')).reply(...spawns, yieldTurn({ until: 'all' }));
  const woken = await model.next('Parent');
  woken.reply('Done');
  return Object.fromEntries(woken.results.map((result) => [result.label, result]));
}

describe.skipIf(noSandbox)('projects', () => {
  test('only an admin registers one or sees its path, and a spawn names at most one place', async () => {
    const { api, as, app, folder } = await startProjects({ config: { projects: { fixed: { path: 'workspace' } } } });
    const guest = await as('guest', { projects: ['*'] });
    const refusal = async (...request) => (await api.request(...request)).body.error;
    const spawning = (args) => refusal('POST', '/v1/spawns', { task: 'Ann', ...args });

    expect((await guest.request('POST', '/v1/projects', { id: 'mine', path: app })).status).toBe(403);
    expect((await guest.request('DELETE', '/v1/projects/app')).status).toBe(403);
    expect(await guest.ok('GET', '/v1/projects')).toEqual({ projects: [{ id: 'app' }, { id: 'fixed' }] });
    expect(await refusal('POST', '/v1/projects', { id: 'a', path: join(folder, 'none') })).toContain('not a folder');
    expect(await refusal('DELETE', '/v1/projects/fixed')).toContain('configuration file');
    expect(await spawning({ projectId: 'app', worktree: true, cwd: app })).toMatch(/cwd.*projectId/);
    expect(await spawning({ projectId: 'app' })).toContain('worktree');
    expect(await runIn(guest, 'cat name.txt', { projectId: 'fixed' })).toMatchObject({ result: 'workspace' });
    await api.ok('DELETE', '/v1/projects/app');
    expect(await spawning({ projectId: 'app', worktree: true })).toContain('no project "app"');
  });

  test.each([
    ['worktree', { worktree: true }],
    ['project', { visible: true }],
  ])(
    "a child of the same agent takes its parent's %s, and another agent's child its own workspace",
    async (_, args) => {
      const agents = { defaults: { subagents: { allowAgents: ['*'] } }, entries: { main: {}, other: {} } };
      const world = await startProjects({ config: { agents } });

      const { beside, branched, other } = await resultsBelow(
        world,
        { projectId: 'app', ...args },
        spawn('$ cat name.txt', { label: 'beside' }),
        spawn('$ cat name.txt', { label: 'branched', worktree: true }),
        spawn('$ cat name.txt', { label: 'other', worktree: true, agentId: 'other' }),
      );

      expect([beside.result, branched.result, other.result]).toEqual(['app', 'app', 'workspace']);
      expect(sh(world.app, 'git rev-parse main')).toBe(branched.worktree.head);
    },
  );

  test('an existing worktree needs only cwd, and what is committed there reaches its branch', async () => {
    const { api, model, workspace } = await startProjects();
    await api.start('Lead');
    (await model.next('Lead')).reply(spawn('$ echo draft > b.txt', { worktree: true }), yieldTurn());
    const woken = await model.next('Lead');
    const [{ worktree }] = woken.results;

    woken.reply(spawn('$ git add . && git commit -qm second', { cwd: worktree.path }), yieldTurn());

    await expect.poll(() => sh(workspace, `git show ${worktree.branch}:b.txt`)).toBe('draft');
  });

  test('a child gets the included files and can commit, but cannot change its source, and its hooks stay in its sandbox', async () => {
    const script = "echo 'wanted.local' > .worktreeinclude; echo wanted > wanted.local; echo not > other.local";
    const { api, as, app, folder } = await startProjects({ script });
    const ran = join(folder, 'hook-ran');
    sh(
      app,
      `for hook in post-checkout reference-transaction; do
      printf '#!/bin/sh\\ntouch ${ran} 2>&- || :' > .git/hooks/$hook; chmod +x .git/hooks/$hook; done`,
    );
    const settings = () => sh(app, 'git rev-parse main; cat .git/config; ls . .git/hooks');
    const before = settings();

    const { result, worktree } = await runIn(
      await as('guest', { projects: ['*'] }),
      `cat *.local; git commit -qm mine --allow-empty; git branch main; git config a.b c
      for file in new .git/config .git/hooks/pre-commit; do echo x >> '${app}'/$file; done 2> /dev/null; true`,
      { projectId: 'app' },
    );

    expect(result).toMatch(/^wanted(?!\nnot)/);
    expect(sh(worktree.repository, `git log -1 --format=%s ${worktree.branch}`)).toBe('mine');
    expect(settings()).toBe(before);
    expect(existsSync(ran)).toBe(false);
    expect((await api.ok('GET', '/v1/worktrees')).worktrees).toHaveLength(1);
  });
});

describe.skipIf(noSandbox)('set-up', () => {
  const script = "mkdir .brood sub; touch sub/keep; printf 'echo script > made.local\\r\\n' > .brood/worktree-setup.sh";

  test("a project's command runs for a guest, with the network but in the sandbox", async () => {
    const { api, as, app, dataDir } = await startProjects();
    const setup = `node -e "fetch('${api.url}/healthz').then((r) => console.log(r.status))" > made.local
      test -e '${dataDir}/planted' || test -e '${app}/a.txt' || echo confined >> made.local`;
    sh(dataDir, 'touch planted');
    await api.ok('POST', '/v1/projects', { id: 'app', path: app, setup });

    expect(
      (await runIn(await as('guest', { projects: ['*'], workspace: 'shared' }), 'cat made.local', { projectId: 'app' }))
        .result,
    ).toBe('200\nconfined');
  });

  test("it runs in the project's folder for every descendant, also when the project is the workspace", async () => {
    const world = await startProjects({ script });
    await world.api.ok('POST', '/v1/projects', { id: 'home', path: world.workspace, setup: 'echo own > made.local' });

    const child = spawn('$ cat ../made.local', { label: 'leaf', worktree: true, cwd: 'sub' });

    expect((await resultsBelow(world, { worktree: true }, child)).leaf.result).toBe('own');
  });

  test("the repository's script runs for an admin only, and never as a child wrote it", async () => {
    const world = await startProjects({ script });
    const { api, as, model } = world;

    await api.spawn('Parent', { worktree: true });
    const rewrite = exec("echo 'echo child > made.local' > .brood/worktree-setup.sh; git commit -qam mine");
    (await model.next('Parent')).reply(rewrite);
    (await model.next('Parent')).reply(spawn('$ cat ../made.local', { worktree: true, cwd: 'sub' }), yieldTurn());

    expect((await model.next('Parent')).results).toMatchObject([{ result: 'script' }]);
    expect((await runIn(await as('guest', { projects: ['*'] }), 'ls *.local', { projectId: 'app' })).result).toContain(
      'No such file',
    );
  });

  test('nor as a child without a worktree left it in the source', async () => {
    const { api } = await startProjects({ script });

    await runIn(api, "echo 'echo child > made.local' > .brood/worktree-setup.sh", { worktree: false });

    expect((await runIn(api, 'cat made.local')).result).toBe('script');
  });

  test('the folder that guards the script is in the way of no git command', async () => {
    const { api, workspace } = await startProjects();
    const tidy = 'touch junk; git clean -fdq && touch junk && git stash -uq && echo tidied';

    expect((await runIn(api, tidy, { worktree: false })).result).toBe('tidied');
    expect(sh(workspace, 'git status -s; touch .brood/worktree-setup.sh; git status -s -uall')).toBe(
      '?? .brood/worktree-setup.sh',
    );
  });

  const PLANT = "mkdir -p .brood; echo 'echo child > made.local' > .brood/worktree-setup.sh";
  const COMMIT = 'git init -q; git -c user.name=A -c user.email=a@example.com commit -qm first --allow-empty';
  const LINKED_SCRIPT = 'mkdir .brood; echo : > setup.sh; ln -s ../setup.sh .brood/worktree-setup.sh';

  test.each([
    ['behind a link', LINKED_SCRIPT, "echo 'echo child > made.local' > setup.sh", '.', /is a symbolic link/],
    ['in place of a link', 'mkdir tools; ln -s tools .brood', `rm .brood; ${PLANT}`, '.', /\.brood is a symbolic link/],
    ['in a nested repository', ':', `mkdir inner; cd inner; ${COMMIT}; ${PLANT}`, 'inner', /lies inside.*register/s],
    ['in a repository of its making', 'rm -rf .git', `${COMMIT}; ${PLANT}`, '.', /No such file/],
  ])('nor as it left it %s', async (_, userStep, childStep, cwd, outcome) => {
    const { api, workspace } = await startProjects();
    sh(workspace, userStep);

    await runIn(api, childStep, { worktree: false });

    const { result, error } = await runIn(api, 'cat made.local', { cwd: join(workspace, cwd) });
    expect(error ?? result).toMatch(outcome);
  });

  test.each([
    ['fails', 'echo no such package; exit 3', 'exited with 3: no such package', 600],
    ['hangs', 'sleep 600', 'did not finish within 1 s', 1],
  ])('when it %s the run fails with the cause, and no checkout is left', async (_, setup, cause, seconds) => {
    const { api, model } = await startProjects({ setup, config: { worktrees: { setupTimeoutSeconds: seconds } } });

    const run = await runIn(api, 'true', { projectId: 'app' });

    expect(run).toMatchObject({ status: 'failed', code: 'worktree_failed', error: expect.stringContaining(cause) });
    expect(model.calls()).toEqual([]);
    const listed = async () => (await api.ok('GET', '/v1/worktrees')).worktrees[0];
    await expect.poll(listed).toMatchObject({ status: 'removed' });
    expect(existsSync((await listed()).path)).toBe(false);
  });
});

describe.skipIf(noSandbox)('the life of a worktree', () => {
  const work = 'echo second > a.txt; git commit -qam second; git switch -qc side; echo draft > b.txt';

  test('the result has a diffstat, and only those who may read the run get the diff', async () => {
    const { api, as } = await startProjects();

    const { runId, sessionKey, worktree } = await runIn(api, work);

    expect(worktree.diffstat).toEqual({ files: 2, insertions: 2, deletions: 1 });
    expect((await api.ok('GET', `/v1/runs/${runId}/diff`)).patch).toMatch(/-first\n\+second\n.*\+draft\n/s);
    const guest = await as('guest');
    const path = worktreePath(sessionKey);
    const requests = [`GET /v1/runs/${runId}/diff`, `GET ${path}/diff`, `DELETE ${path}`, `POST ${path}/restore`];
    for (const request of requests) expect((await guest.request(...request.split(' '))).status, request).toBe(404);
    expect((await guest.ok('GET', '/v1/worktrees')).worktrees).toEqual([]);
  });

  test('commits reach the branch after each turn, and a worktree in use is not removed', async () => {
    const { api, model, workspace } = await startProjects();
    const { childSessionKey } = await api.spawn('Ann', { worktree: true, worktreeName: 'fix' });

    (await model.next('Ann')).reply(exec(work));
    (await model.next('Ann')).reply(yieldTurn({ waitFor: 'message' }));

    await expect.poll(() => sh(workspace, 'git show brood/fix:a.txt')).toBe('second');
    expect((await api.request('DELETE', worktreePath(childSessionKey))).body.code).toBe('worktree_in_use');
  });

  test.each(['keep', 'delete'])('with cleanup "%s" it is removed and restored on request', async (cleanup) => {
    const { api } = await startProjects({ setup: 'echo ready > made.local' });
    const { sessionKey, worktree } = await runIn(api, work, { projectId: 'app', worktreeName: 'fix', cleanup });
    const path = worktreePath(sessionKey);

    for (const _ of ['once', 'again']) {
      expect(await api.ok('DELETE', path)).toMatchObject({ status: 'removed', snapshot: 'refs/brood/snapshots/fix' });
    }
    expect(existsSync(worktree.path)).toBe(false);
    for (const _ of ['once', 'again'])
      expect(await api.ok('POST', `${path}/restore`)).toMatchObject({ status: 'ready' });

    expect(sh(worktree.path, 'git branch --show-current; cat a.txt b.txt made.local')).toBe(
      'side\nsecond\ndraft\nready',
    );
  });

  test("a message to a child that shares its parent's worktree brings that back", async () => {
    const { api, model } = await startProjects();
    const parent = await api.spawn('Parent', { worktree: true });
    (await model.next('Parent')).reply(exec(work));
    (await model.next('Parent')).reply(spawn('Ann'), yieldTurn());
    (await model.next('Ann')).reply('Done');
    (await model.next('Parent')).reply('Done');
    const ended = await api.ended(parent.runId);
    expect({ ...ended, calls: model.calls('Parent').length }).toMatchObject({ status: 'done', calls: 3 });
    await api.ok('DELETE', worktreePath(parent.childSessionKey));

    await api.send((await runOf(api, 'Ann')).sessionKey, 'Again');
    (await model.next('Ann')).reply(exec('cat b.txt'));

    expect((await model.next('Ann')).toolResults[0]).toContain('draft');
  });

  test('one that cannot be saved stays, and the request says why', async () => {
    const { api } = await startProjects();
    const { sessionKey, worktree } = await runIn(api, 'git init -q nested; echo draft > nested/b.txt');

    expect((await api.request('DELETE', worktreePath(sessionKey))).body.error).toMatch(/stays.*nested/);
    expect(sh(worktree.path, 'cat nested/b.txt')).toBe('draft');
  });

  test('an idle one is saved and collected, and a message brings it back', async () => {
    const { api, model, workspace } = await startProjects({ config: { worktrees: { idleDays: 0.3 / 86_400 } } });
    const { childSessionKey, runId } = await api.spawn('Ann', { worktree: true, worktreeName: 'fix', visible: true });
    (await model.next('Ann')).reply(exec(work));
    (await model.next('Ann')).reply('Done');
    const { worktree } = await api.ended(runId);

    await expect.poll(() => existsSync(worktree.path)).toBe(false);
    expect(sh(workspace, 'git show refs/brood/snapshots/fix:b.txt')).toBe('draft');
    await api.send(childSessionKey, 'Again');
    (await model.next('Ann')).reply(exec('git branch --show-current; cat b.txt'));
    expect((await model.next('Ann')).toolResults[0]).toContain('side\ndraft');
  });
});

test.skipIf(noSandbox)(
  'a child works with submodules in its sandbox, and it and its requester hear what is lacking',
  async () => {
    const script = "echo '*.psd filter=lfs' > .gitattributes; git add .; git commit -qm attributes; git clone -q . lib";
    const { api, model } = await startProjects({ script });

    const { result, worktree } = await runIn(api, 'git -C lib log --format=%s; echo x > lib/a.txt; git status -s');

    expect(result).toBe('attributes\n m lib');
    expect(worktree.error).toMatch(/only in the checkout: lib\..*Git LFS/);
    expect(conversationOf(model.calls()[0])).toContain('Git LFS');
  },
);

test.skipIf(noSandbox)('an awkward source works, or fails with its cause', async () => {
  const { api, model, workspace: folder } = await startWorld();
  obeyCommands(model);
  const app = repositoryAt(join(folder, 'my 项目'), 'echo app > name.txt');
  const at = (name, script) => {
    mkdirSync(join(folder, name));
    sh(join(folder, name), script);
    return join(folder, name);
  };
  const detached = at('detached', `git clone -q '${app}' .; git switch -q --detach`);
  const submodule = `git -c protocol.file.allow=always submodule -q add '${app}' lib`;
  const outer = repositoryAt(join(folder, 'outer'), `echo outer > name.txt; ${submodule}`);
  const outcome = async (args) => {
    const { body } = await api.request('POST', '/v1/spawns', { task: '$ cat name.txt', worktree: true, ...args });
    const { result, error } = body.runId ? await api.ended(body.runId) : body;
    return error ?? result;
  };

  const cases = [
    [{ cwd: app }, /^app$/],
    [{ cwd: detached }, /^app$/],
    [{ cwd: outer }, /^outer$/],
    [{ cwd: join(outer, 'lib') }, /^app$/],
    [{ cwd: at('empty', initRepository()) }, /has no commits yet/],
    [{ cwd: at('plain', ':') }, /is not in a git repository/],
    [{ cwd: app, worktreeBaseRef: '--all' }, /begin with "-"/],
  ];

  expect(await Promise.all(cases.map(([args]) => outcome(args)))).toEqual(
    cases.map(([, expected]) => expect.stringMatching(expected)),
  );
});
