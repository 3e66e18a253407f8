// Three hosts with no folder in common, on one Redis and one PostgreSQL, while one of them dies and comes back.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { SERVICES } from '../../packages/cli/src/services.ts';
import { exec, repositoryAt, sh, startGitServer } from '../scenarios/projects-support.ts';
import { allRuns } from '../support/delegation.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { startPostgres } from '../support/postgres.ts';
import { startDurableRedis } from '../support/redis.ts';
import { prepareWorld } from '../support/world.ts';
import { namespaceHost } from './namespace-host.ts';

const TREES_PER_HOST = 4;
const GIT_TOKEN = 'made-up-git-token-0123456789';
const NO_FILES = { deny: ['group:fs', 'group:runtime'] };
const portOf = (url) => Number(new URL(url).port);

/** A task is a role and a tree, such as "reader b2". Each child stops at `gate` after its first step. */
function script(model, cloneUrl, gate) {
  const write = (path, content) => tool('write', { path, content });
  const firstSteps = {
    reader: (tree) => tool('read', { path: `notes/${tree}` }),
    coder: (tree) => write('work.txt', tree),
    cloner: (tree) => write('work.txt', tree),
    thinker: () => tool('agents_list'),
  };
  model.on('', async (call) => {
    const [role, tree] = call.task.split(/\s/);
    const { step, toolResults, results } = call;
    if (role === 'lead') {
      if (step === 0) return call.reply(write(`notes/${tree}`, `note of ${tree}`));
      if (step > 1) return call.reply(JSON.stringify(results.map(({ status }) => status)));
      return call.reply(
        spawn(`reader ${tree}`, { cwd: '.', attachments: [{ name: 'brief.txt', content: `brief of ${tree}` }] }),
        spawn(`coder ${tree}`, { worktree: true }),
        spawn(`cloner ${tree}`, { visible: true, projectGitUrl: cloneUrl }),
        spawn(`thinker ${tree}`, { tools: NO_FILES }),
        yieldTurn(),
      );
    }
    if (step === 0) return call.reply(firstSteps[role](tree));
    await gate;
    if (step > 1 || role === 'thinker') return call.reply(String(role === 'thinker' ? 'Thought' : toolResults[0]));
    const brief = /\/\S*\/attachments\/[\w-]+/.exec(JSON.stringify(call.body.messages))?.[0];
    call.reply(exec(role === 'reader' ? `cat host.txt notes/${tree} ${brief}/brief.txt` : 'cat work.txt'));
  });
}

test('fan-outs with files and worktrees on three hosts lose and misplace nothing when one is killed', async () => {
  const [redis, postgres] = await Promise.all([startDurableRedis(), startPostgres()]);
  onTestFinished(() => Promise.all([redis.stop(), postgres.stop()]));
  const world = await prepareWorld({ redisUrl: redis.url });
  const { model } = world;
  const disks = join(world.folder, 'disks');
  repositoryAt(join(world.folder, 'served/app'));
  const git = await startGitServer(join(world.folder, 'served'), GIT_TOKEN);
  const settings = {
    ...world.settings,
    agents: {
      defaults: {
        model: 'local/scripted',
        workspace: join(disks, 'workspace'),
        subagents: { archiveAfterMinutes: 0.01 },
      },
    },
    gitHosts: { [git.host]: { token: GIT_TOKEN, allowHttp: true } },
  };
  const shared = {
    disks,
    settings,
    ports: [redis.url, postgres.url, model.url, git.urlOf('app')].map(portOf),
    env: { REDIS_URL: redis.url, BROOD_DATABASE_URL: postgres.url },
  };
  const hosts = await Promise.all([
    namespaceHost('a', shared),
    namespaceHost('b', shared),
    namespaceHost('c', { ...shared, services: Object.keys(SERVICES).filter((name) => name !== 'placement') }),
  ]);
  const [a, b, c] = hosts;
  for (const { name, workspace } of hosts) repositoryAt(workspace, `echo host ${name} > host.txt`);
  await Promise.all(hosts.map((host) => host.boot()));
  // The token of the host that will die opens every gateway.
  const [viaA, viaB, viaC] = await Promise.all(hosts.map((host) => host.apiWithTokenOf(b)));
  const fleet = () => viaA.ok('GET', '/v1/fleet');
  await expect.poll(async () => (await fleet()).members.filter(({ folders }) => folders.length > 0)).toHaveLength(7);
  const { members } = await fleet();
  expect(new Set(members.map(({ folders }) => folders[1].path)).size).toBe(1);
  expect(new Set(members.map(({ folders }) => folders[1].id)).size).toBe(3);

  const gate = Promise.withResolvers();
  script(model, git.urlOf('app'), gate.promise);
  // A gateway with no admission in its own process asks any replica, so the trees of c may begin on any host.
  const trees = [viaA, viaB, viaC].flatMap((api, at) =>
    Array.from({ length: TREES_PER_HOST }, (_, n) => ({ api, tree: `${hosts[at].name}${n}` })),
  );
  const leads = await Promise.all(trees.map(({ api, tree }) => api.start(`lead ${tree}`)));
  const atGate = () =>
    new Set(model.calls(({ task, step }) => !task.startsWith('lead') && step === 1).map(({ task }) => task));
  await expect.poll(() => atGate().size).toBe(4 * trees.length);
  const homesOf = (tree) => hosts.filter(({ workspace }) => existsSync(join(workspace, 'notes', tree)));

  await b.kill();
  gate.resolve();

  const waiting = {
    status: 'waiting',
    waitingFor: 'folder',
    wait: { reason: expect.stringMatching(/the folder \S+ of b /) },
  };
  const runsByTask = async () => Object.fromEntries((await allRuns(viaC)).map((run) => [run.task, run]));
  const duringOutage = trees.flatMap(({ tree }) => {
    const state = homesOf(tree)[0] === b ? waiting : { status: 'done' };
    return [
      [`reader ${tree}`, state],
      [`coder ${tree}`, state],
      [`thinker ${tree}`, { status: 'done' }],
    ];
  });
  await expect.poll(runsByTask).toMatchObject(Object.fromEntries(duringOutage));
  const { blocked, members: survivors } = await fleet();
  expect(blocked.length).toBeGreaterThan(0);
  expect(survivors.map(({ host }) => host)).not.toContain('b');
  // New work goes on meanwhile, and a message for the dead host's folder is accepted and waits.
  const late = await viaA.ended((await viaA.spawn('coder late', { worktree: true })).runId);
  expect(sh(a.workspace, `git show ${late.worktree.branch}:work.txt`)).toBe('late');
  const { sessionKey } = leads[TREES_PER_HOST];
  const orphan = await viaC.spawn('coder orphan', {
    requesterSessionKey: sessionKey,
    worktree: true,
    expectsCompletionMessage: false,
  });
  await viaC.reaches(orphan.runId, waiting);

  await b.boot();

  for (const { runId } of leads) expect(JSON.parse((await viaC.ended(runId)).result)).toEqual(Array(4).fill('done'));
  expect(sh(b.workspace, `git show ${(await viaA.ended(orphan.runId)).worktree.branch}:work.txt`)).toBe('orphan');
  const runs = await runsByTask();
  expect(await allRuns(viaA)).toHaveLength(5 * trees.length + 2);
  for (const { tree } of trees) {
    const [home, ...others] = homesOf(tree);
    expect(others).toEqual([]);
    if (!tree.startsWith(c.name)) expect(home.name).toBe(tree[0]);
    const elsewhere = home === a ? viaC : viaA;
    const [reader, coder, cloner] = await Promise.all(
      ['reader', 'coder', 'cloner'].map((role) => elsewhere.run(runs[`${role} ${tree}`].runId)),
    );
    expect(reader.result).toContain(`host ${home.name}\nnote of ${tree}brief of ${tree}`);
    expect(sh(home.workspace, `git show ${coder.worktree.branch}:work.txt ${coder.worktree.branch}:host.txt`)).toBe(
      `${tree}host ${home.name}`,
    );
    expect(hosts.filter((host) => existsSync(host.onDisk(cloner.worktree.path)))).toHaveLength(1);
    for (const { runId, sessionKey, result } of [coder, cloner]) {
      expect(result).toContain(tree);
      expect((await elsewhere.ok('GET', `/v1/runs/${runId}/diff`)).patch).toContain(`+${tree}`);
      expect((await elsewhere.history(sessionKey)).at(-1).text).toBe(result);
    }
  }
  for (const { workspace } of hosts) expect(sh(workspace, 'git status --porcelain')).toMatch(/^(\?\? notes\/)?$/);
  await expect.poll(async () => (await fleet()).blocked).toEqual([]);
});
