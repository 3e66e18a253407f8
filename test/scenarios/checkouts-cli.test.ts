// A person's own checkout, from the command line: where a run works, undoing it, and taking in children's work.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { Brood } from '@brood/client';
import { describe, expect, test } from 'vitest';
import { noSandbox } from '../../packages/machines/test/fixture.ts';
import { cliIn, failure } from '../cli/processes.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { ADMIN_TOKEN, startWorld } from '../support/world.ts';
import { obeyCommands, repositoryAt, runIn, sh, startGitServer, worktreePath } from './projects-support.ts';

describe.skipIf(noSandbox)("a person's checkout", () => {
  test('is where `brood run` works, and `brood undo` brings back what the run destroyed', async () => {
    const world = await startWorld();
    const { brood } = await cliIn(world);
    const cwd = repositoryAt(join(world.folder, 'other'));
    repositoryAt(world.workspace);
    sh(cwd, 'echo staged > a.txt; git add .; echo edited > a.txt; echo notes > notes.txt; echo KEY=1 > .env');
    const state = () => sh(cwd, 'git status --short; git diff; git diff --cached; cat notes.txt');
    const before = state();
    obeyCommands(world.model);
    world.model.on('Look', (call) =>
      call.reply(call.step === 0 ? tool('read', { path: 'a.txt' }) : call.toolResults[0]),
    );

    const look = await world.api.ok('POST', '/v1/sessions', { message: 'Look', cwd });
    expect((await world.api.ended(look.runId)).result).toContain('edited');
    expect(existsSync(join(world.dataDir, 'checkpoints'))).toBe(false);

    const damage = `$ git ls-tree -r --name-only $(git for-each-ref --format='%(refname)' refs/brood); git checkout -qf
      git clean -qfd -e .env; git for-each-ref --format='delete %(refname)' refs/brood | git update-ref --stdin; git gc -q --prune=now`;
    const { token } = await world.api.ok('POST', '/v1/tokens', { name: 'guest', workspace: 'shared' });
    const [ran, refused] = await Promise.all([
      brood(['run', damage], { cwd }),
      brood(['run', '$ touch made'], { cwd, env: { BROOD_TOKEN: token } }),
    ]);
    expect(ran.stdout).toMatch(/^\.gitignore\na\.txt\nnotes\.txt\n/);
    expect(refused).toMatchObject(failure('Add --workspace'));
    expect(sh(cwd, 'cat a.txt; ls')).toBe('first\na.txt');

    const [undone, listed] = [await brood(['undo'], { cwd }), await brood(['undo', '--list'], { cwd })];
    expect(undone.stdout).toMatch(
      /^Restored checkpoint \w+, taken .* before run .*\n {2}restore {2}a.txt\n {2}restore {2}notes.txt\n$/,
    );
    expect(state()).toBe(before);
    const [, saved] = undone.stderr.match(/brood undo (\w+)/);
    expect(listed.stdout).toMatch(new RegExp(`^${saved}\t.*\tmain\tundo to \\w+\n\\w+\t.*\tmain\trun .*\n$`));

    // No change is made that could not be undone.
    sh(world.dataDir, 'rm -r checkpoints; touch checkpoints');
    expect((await runIn(world.api, 'touch made', { worktree: false })).result).toContain('could not be saved first');
    expect(existsSync(join(world.workspace, 'made'))).toBe(false);
  });

  test('gets its history back from `brood undo` after a command has deleted .git', async () => {
    const world = await startWorld();
    const { brood } = await cliIn(world);
    const cwd = repositoryAt(world.workspace);
    sh(cwd, 'git gc -q; git branch packed; echo loose > a.txt; git commit -qam loose; echo edited > a.txt');
    const state = () => sh(cwd, 'git fsck --no-progress --no-dangling; git log -p; git branch; git status --short');
    const before = state();
    obeyCommands(world.model);

    await brood(['run', '$ rm -rf .git'], { cwd });
    expect(existsSync(join(cwd, '.git/objects'))).toBe(false);

    expect(await brood(['undo'], { cwd })).toMatchObject({ code: 0 });
    expect(state()).toBe(before);
  });

  test("takes in a tree's branches without harm to what is uncommitted, and is pruned of them", async () => {
    const world = await startWorld({ config: { agents: { defaults: { subagents: { maxChildrenPerAgent: 6 } } } } });
    const { brood } = await cliIn(world);
    const repo = repositoryAt(world.workspace, 'echo first > b.txt; echo first > c.txt');
    obeyCommands(world.model);
    const tasks = {
      one: 'echo one > a.txt',
      clash: 'echo clash > a.txt',
      two: 'echo two > 新.txt',
      dirty: 'echo theirs > b.txt',
      ignored: 'echo theirs > my.local; git add -f my.local',
    };
    const spawns = Object.entries(tasks).map(([worktreeName, command]) =>
      spawn(`$ ${command}; git add .; git commit -qm ${worktreeName}`, { worktree: true, worktreeName }),
    );
    world.model.on('Fan out', (call) =>
      call.reply(
        ...(call.step === 0
          ? [...spawns, spawn('$ true', { worktree: true, worktreeName: 'idle' }), yieldTurn()]
          : ['Done']),
      ),
    );
    const { runId } = await world.api.ok('POST', '/v1/sessions', { message: 'Fan out' });
    await world.api.ended(runId);
    sh(
      repo,
      'echo mine | tee b.txt c.txt > my.local; git add c.txt; echo "touch hooked" > .git/hooks/post-merge; chmod +x .git/hooks/*',
    );

    const { patch } = await new Brood({ url: world.api.url, token: ADMIN_TOKEN }).diff(runId);
    expect(patch.match(/^# .*/gm)).toEqual(Object.keys(tasks).map((name) => `# brood/${name}`));
    const merged = await brood(['worktree', 'merge', 'last']);
    expect([merged.code, ...merged.stdout.trim().split('\n')]).toEqual([
      1,
      'brood/one: merged',
      'brood/clash: not merged. It conflicts in a.txt. To resolve that: git merge brood/clash',
      'brood/two: merged',
      expect.stringMatching(/^brood\/dirty: not merged.* uncommitted .*: b.txt$/),
      expect.stringMatching(/^brood\/ignored: not merged.*: my.local$/),
      'brood/idle: no changes',
    ]);
    expect(sh(repo, 'cat a.txt 新.txt b.txt c.txt my.local; git status --short')).toBe(
      'one\ntwo\nmine\nmine\nmine\n M b.txt\nM  c.txt',
    );

    expect(await brood(['worktree', 'prune'])).toMatchObject({ code: 0 });
    const { worktrees } = await world.api.ok('GET', '/v1/worktrees');
    const left = ['brood/clash', 'brood/dirty', 'brood/ignored'];
    expect(worktrees.flatMap(({ status, branch }) => (status === 'ready' ? branch : [])).sort()).toEqual(left);
    expect(sh(repo, 'git for-each-ref --format="%(refname:short)" refs/heads/brood').split('\n')).toEqual(left);

    // Branches need no running Brood.
    sh(repo, 'git checkout -q b.txt');
    const alone = await brood(['worktree', 'merge', 'brood/dirty'], { env: { BROOD_URL: '' } });
    expect(alone).toMatchObject({ code: 0, stdout: 'brood/dirty: merged\n' });

    // Each command took one checkpoint, and one that merges nothing takes none.
    await brood(['worktree', 'merge', 'brood/dirty', 'brood/clash']);
    const checkpoints = JSON.parse((await brood(['undo', '--list', '--json'])).stdout).map(({ before }) => before);
    expect(checkpoints.filter((reason) => reason.includes('merge'))).toEqual([
      'the merge of brood/dirty',
      'the merge of 6 branches',
    ]);
    expect(await brood(['undo'])).toMatchObject({ code: 0 });
    expect(sh(repo, 'cat a.txt; git branch --no-merged HEAD --format="%(refname:short)"').split('\n')).toEqual([
      'one',
      ...left,
    ]);
  });

  test("has a child's work on its branch when Ctrl-C has ended `brood run`, and no run is shown as running", async () => {
    const world = await startWorld();
    repositoryAt(world.workspace);
    const running = (await cliIn(world)).brood(['run', 'Delegate'], { cwd: world.workspace });
    (await world.model.next('Delegate')).reply(spawn('Edit', { worktree: true, worktreeName: 'half' }), yieldTurn());
    (await world.model.next('Edit')).reply(tool('write', { path: 'a.txt', content: 'half done' }));
    await world.model.next('Edit');

    running.child.kill('SIGINT');

    expect(await running).toMatchObject({ code: 130, stderr: expect.stringContaining('2 runs: 2 cancelled') });
    expect(sh(world.workspace, 'git show brood/half:a.txt')).toBe('half done');
  });

  test("is not needed to push a clone's branch, where the host's settings allow it", async () => {
    const token = 'made-up-git-token-0123456789';
    let servers: Awaited<ReturnType<typeof startGitServer>>[];
    const world = await startWorld({
      async config({ folder }) {
        servers = await Promise.all([1, 2].map(() => startGitServer(join(folder, 'served'), token)));
        const settings = servers.map(({ host }, at) => [host, { token, allowHttp: true, allowPush: at === 0 }]);
        return { gitHosts: Object.fromEntries(settings) };
      },
    });
    const { api } = world;
    const { brood } = await cliIn(world);
    obeyCommands(world.model);
    const remote = repositoryAt(join(world.folder, 'served/app'), 'git config http.receivepack true');
    const [allowed, denied] = await Promise.all(
      servers.map(({ urlOf }, at) =>
        runIn(api, 'git commit -qm mine --allow-empty', {
          visible: true,
          projectGitUrl: urlOf('app'),
          worktreeName: `fix-${at}`,
        }),
      ),
    );
    const push = async ({ sessionKey }) => (await api.request('POST', `${worktreePath(sessionKey)}/push`)).body;
    const pushed = () => sh(remote, 'git for-each-ref --format="%(refname:short) %(subject)" refs/heads/brood');
    const follow = async (command) => {
      const answer = (call) => call.reply(call.toolResults.length > 0 ? 'Done' : tool('exec', { command }));
      world.model.on(() => true, answer);
      await api.ended(
        (await api.ok('POST', `/v1/sessions/${allowed.sessionKey}/messages`, { message: command })).runId,
      );
    };

    expect(await push(denied)).toMatchObject({ code: 'push_failed', error: expect.stringContaining('allowPush') });
    expect((await brood(['worktree', 'push', 'brood/fix-0'])).stdout).toBe(
      `Pushed brood/fix-0 to ${servers[0].urlOf('app')}.\n`,
    );
    expect(pushed()).toBe('brood/fix-0 mine');

    // It replaces its own earlier push, and nobody else's commit.
    await follow('git commit -qm amended --amend --allow-empty; git log -1; git config -l; env');
    expect(await push(allowed)).toMatchObject({ branch: 'brood/fix-0' });
    expect(pushed()).toBe('brood/fix-0 amended');
    sh(remote, 'git switch -q brood/fix-0; git commit -qm theirs --allow-empty; git switch -q main');
    expect(await push(allowed)).toMatchObject({ code: 'push_failed', error: expect.stringContaining('rejected') });
    expect(pushed()).toBe('brood/fix-0 theirs');
    const history = JSON.stringify(await api.ok('GET', `/v1/sessions/${allowed.sessionKey}/history`));
    for (const secret of [token, servers[0].credentials]) expect(history).not.toContain(secret);
  });
});
