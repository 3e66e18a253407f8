// Processes with data folders and workspaces of their own. test/hosts has the same with real namespaces.
import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { installationId } from '@brood/service';
import { expect, test } from 'vitest';
import { removeStaleAttachments } from '../../services/run-executor/src/loop/stale-attachments.ts';
import { apiAt } from '../support/api.ts';
import { startHost } from '../support/hosts.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { allDone, spawnMany } from '../support/provider-trouble.ts';
import { allBut, prepareWorld } from '../support/world.ts';
import { repositoryAt, sh, worktreePath } from './projects-support.ts';

/** "Work N" writes a file, and "Read PATH" answers with one. */
function script(model) {
  model.on(/^Work/, (call) =>
    call.reply(call.step === 0 ? tool('write', { path: call.task, content: 'kept' }) : 'Written'),
  );
  model.on(/^Read/, (call) =>
    call.reply(call.step === 0 ? tool('read', { path: call.task.slice(5) }) : String(call.toolResults[0])),
  );
}
const workspaceIdOf = ({ store }) => store.fleet.profile.folders[1].id;

test('runs go to the executor that has their folder, or wait for it, while those that need none go anywhere', async () => {
  const world = await prepareWorld();
  const { model } = world;
  script(model);
  const { api, workspace, dataDir } = await startHost(world, 'home', { services: allBut('run-executor') });
  const startExecutor = () => startHost(world, 'executor', { services: ['run-executor'], workspace, dataDir });
  const [executor, stray] = await Promise.all([
    startExecutor(),
    startHost(world, 'stray', { services: ['run-executor'] }),
  ]);

  await allDone(api, await spawnMany(api, 8));
  expect(await readdir(workspace)).toHaveLength(8);
  const lead = await api.start('Lead');
  (await model.next('Lead')).reply(spawn('Read Work 1'), spawn('Read Work 2'), yieldTurn());
  const woken = await model.next('Lead');
  expect(woken.results).toMatchObject([1, 2].map(() => ({ result: expect.stringContaining('kept') })));

  await executor.stop();
  const reason = expect.stringMatching(
    new RegExp(`^a run-executor that has the folder ${workspace} of .* \\(id ${workspaceIdOf(executor)}\\)$`),
  );
  await api.reaches(lead.runId, { status: 'waiting', waitingFor: 'folder', wait: { reason } });
  const thinking = await api.spawn('Think', { tools: { deny: ['group:fs', 'group:runtime'] } });
  (await model.next('Think')).reply('Thought');
  await allDone(api, [thinking]);
  expect((await stray.api.metrics()).brood_turns_in_flight).toBe(0);

  // Another data folder on the same workspace, as a container's.
  await startHost(world, 'replacement', { services: ['run-executor'], workspace });
  (await model.next('Lead')).reply('Done');
  await allDone(api, [lead]);
  expect(await readdir(stray.workspace)).toEqual([]);
});

test('a worktree is made, used and removed on the host that has its repository, whichever host is asked', async () => {
  const world = await prepareWorld();
  const { model } = world;
  script(model);
  const [a, b] = await Promise.all(['a', 'b'].map((name) => startHost(world, name)));
  for (const { workspace } of [a, b]) repositoryAt(workspace, 'mkdir inner; echo inside > inner/b.txt');
  const { sessionKey } = await a.api.ok('POST', '/v1/sessions', {});
  const project = await a.api.ok('POST', '/v1/projects', { id: 'app', path: a.workspace });
  expect(project.folderId).toBe(workspaceIdOf(a));

  const receipts = await Promise.all([
    ...[0, 1, 2].map((n) => a.api.spawn(`Work ${n}`, { worktree: true })),
    b.api.spawn('Work 3', { projectId: 'app', worktree: true }),
    b.api.spawn('Read b.txt', { requesterSessionKey: sessionKey, cwd: 'inner', expectsCompletionMessage: false }),
  ]);
  await allDone(b.api, receipts);

  for (const n of [0, 1, 2, 3]) {
    const { worktree } = await b.api.run(receipts[n].runId);
    expect(worktree.path).toContain(a.dataDir);
    expect(sh(a.workspace, `git show '${worktree.branch}:Work ${n}'`)).toBe('kept');
    if (n > 0) continue;
    await b.api.ok('DELETE', worktreePath(receipts[0].childSessionKey));
    expect(existsSync(worktree.path)).toBe(false);
  }
  expect(existsSync(join(b.dataDir, 'worktrees'))).toBe(false);
  expect(sh(a.workspace, 'git status --porcelain --ignored')).toBe('');
});

test('a replacement that is given a lost host’s id takes its work, and keeps no attachment of a deleted session', async () => {
  const world = await prepareWorld();
  const { api, workspace } = await startHost(world, 'lost', { services: allBut('run-executor') });
  const other = await startHost(world, 'other', { services: ['run-executor'] });
  const { runId, childSessionKey } = await api.spawn('Ann', { attachments: [{ name: 'a.txt', content: 'A' }] });
  await api.reaches(runId, { waitingFor: 'folder' });
  const { reason } = (await api.run(runId)).wait;
  expect(reason).toContain(workspace);

  await mkdir(join(other.workspace, '.brood'));
  await writeFile(join(other.workspace, '.brood/folder-id'), /\(id (\w+)\)/.exec(reason)[1]);
  await other.reload();

  await world.model.next('Ann');
  const staged = () => removeStaleAttachments(other).then(() => readdir(join(other.dataDir, 'attachments')));
  expect(await staged()).toHaveLength(1);
  await api.ok('DELETE', `/v1/sessions/${encodeURIComponent(childSessionKey)}`);
  expect(await staged()).toEqual([]);
});

test('on one host sessions go on in a workspace that was cloned afresh, moved, or given an id', async () => {
  const world = await prepareWorld();
  world.model.on('Hello', (call) => call.reply('Hello'));
  let host = await startHost(world, 'only');
  const { sessionKey } = await host.api.ok('POST', '/v1/sessions', {});
  const restart = async (change, options) => {
    await host.stop();
    await change();
    host = await startHost(world, 'only', options);
    await allDone(host.api, [await host.api.send(sessionKey, 'Hello')]);
  };
  const idFile = join(host.workspace, '.brood/folder-id');

  await restart(() => rm(host.workspace, { recursive: true }));
  await restart(() => mkdir(join(host.workspace, '.brood')).then(() => writeFile(idFile, '\uFEFFshared-1\r\n')));
  expect(workspaceIdOf(host)).toBe('shared-1');
  await restart(() => writeFile(idFile, 'not an id'), { workspace: world.workspace });
  await expect(startHost(world, 'only')).rejects.toThrow(`${idFile}: must hold 1 to 64 letters`);
});

test('hosts accept one another’s admin tokens and have one installation id, and Redis holds no token', async () => {
  const world = await prepareWorld();
  await mkdir(join(world.folder, 'a/data'), { recursive: true });
  await writeFile(join(world.folder, 'a/data/installation'), 'from-before\n');
  const services = ['gateway'];
  const [a, b] = await Promise.all(['a', 'b'].map((name) => startHost(world, name, { services })));
  const status = async (host, token, path = '/v1/fleet') =>
    (await fetch(host.url + path, { headers: { authorization: `Bearer ${token}` } })).status;

  expect([await status(b, a.api.token), await status(a, b.api.token, '/metrics'), await status(a, 'wrong')]).toEqual([
    200, 200, 401,
  ]);
  const cookie = (await a.api.request('POST', '/v1/fleet/board')).headers.get('set-cookie').split(';')[0];
  expect((await fetch(`${b.url}/queues/api/queues`, { headers: { cookie } })).status).toBe(200);
  expect(await installationId(b.store, b.dataDir)).toBe('from-before');
  expect(await readFile(join(b.dataDir, 'installation'), 'utf8')).toBe('from-before\n');
  expect(JSON.stringify(await world.redis.hgetall('{brood}:admin-tokens'))).not.toContain(a.api.token);

  await a.stop();
  expect(await status(b, a.api.token)).toBe(200);
  await rm(join(a.dataDir, 'token'));
  const renewed = await startHost(world, 'a', { services });
  expect([await status(b, a.api.token), await status(b, renewed.api.token)]).toEqual([401, 200]);

  const chosen = await startHost(world, 'c', { services, env: { BROOD_TOKEN: 'a-weak-password' } });
  expect([await status(chosen, b.api.token), await status(b, renewed.api.token)]).toEqual([401, 401]);
  expect(await world.redis.exists('{brood}:admin-tokens')).toBe(0);
  await apiAt(b.url, b.api.token).ok('GET', '/v1/fleet');
});
