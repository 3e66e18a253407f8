import { execFileSync } from 'node:child_process';
import { mkdir, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { cliIn, failure } from '../cli/processes.ts';
import { tool } from '../support/model.ts';
import { ADMIN_TOKEN, BROOD_BIN, prepareWorld, startWorld } from '../support/world.ts';

const DAY_MS = 24 * 3600_000;

async function connect(transport) {
  const client = new Client({ name: 'test', version: '1' });
  const errors = [];
  client.onerror = (error) => errors.push(error);
  await client.connect(transport);
  onTestFinished(() => client.close());

  async function call(name, args, options = undefined) {
    const { content, isError } = await client.callTool({ name, arguments: args }, undefined, options);
    return { ...JSON.parse(content[0].text), isError };
  }
  /** Resolves, with the promise of the `result`, once the wait has reported progress. */
  function startWaiting(runIds, options = {}) {
    return new Promise((resolve, reject) => {
      const onprogress = ({ message }) => resolve({ message, result });
      const result = call('subagents', { action: 'wait', runIds, until: 'all' }, { ...options, onprogress });
      result.then(() => reject(new Error('it did not wait')), reject);
    });
  }
  return { client, errors, call, startWaiting };
}

function overHttp({ url, token }, project = undefined, options = {}) {
  const address = new URL(`/mcp${project ? `?${new URLSearchParams({ project })}` : ''}`, url);
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  return connect(new StreamableHTTPClientTransport(address, { requestInit, ...options }));
}

async function projectIn({ folder }) {
  const project = join(folder, 'project');
  await mkdir(project);
  await writeFile(join(project, 'a.txt'), 'alpha');
  return project;
}

const readsFile = (call) => call.reply(call.step === 0 ? tool('read', { path: 'a.txt' }) : call.toolResults[0]);

describe('over HTTP', () => {
  test('a caller is offered only what it can use, and is never told to yield', async () => {
    const { api, as } = await startWorld({ config: { tools: { deny: ['sessions_history'] } } });
    const [admin, guest] = [await overHttp(api), await overHttp(await as('guest'))];
    const { tools } = await admin.client.listTools();
    const spawnParameters = ([{ inputSchema }]) => Object.keys(inputSchema.properties);

    expect(tools.map(({ name }) => name).join()).toBe('sessions_spawn,subagents,agents_wait,sessions_send,agents_list');
    expect(JSON.stringify([tools, admin.client.getInstructions()])).not.toContain('yield');
    expect(spawnParameters(tools)).toContain('visible');
    expect(spawnParameters(tools)).not.toContain('context');
    expect(spawnParameters((await guest.client.listTools()).tools)).not.toContain('visible');
    expect(await admin.call('sessions_history', { sessionKey: 'last' })).toMatchObject({ code: 'tool_not_allowed' });
    await expect(admin.call('sessions_yield', {})).rejects.toThrow('no tool');
    expect(admin.errors).toEqual([]);
  });

  test('results come with the wait, and again through another gateway a day later', async () => {
    const { api, model, brood, inProcess } = await startWorld();
    const first = await overHttp(api);
    const receipts = await Promise.all(
      ['one', 'two'].map((taskName) => first.call('sessions_spawn', { task: `Do ${taskName}`, taskName })),
    );
    const { message, result } = await first.startWaiting(receipts.map(({ runId }) => runId));
    expect(message).toMatch(/^Waiting for sub-agents: \d/);
    for (const name of ['one', 'two']) (await model.next(name)).reply(`Did ${name}`);
    expect(await result).toMatchObject({ reason: 'completed', tasks: [{ result: 'Did one' }, { result: 'Did two' }] });
    await first.client.close();

    vi.spyOn(brood.store, 'now').mockReturnValue(brood.store.now() + DAY_MS);
    const later = await overHttp((await inProcess(['gateway'])).api);
    expect((await later.call('subagents', {})).tasks).toMatchObject([{ index: 2 }, { index: 1 }]);
    expect((await later.call('subagents', { action: 'wait', runIds: ['two'] })).tasks[0].result).toBe('Did two');
    expect(model.calls()).toHaveLength(2);
  });

  test('a finished child can be given more, and nothing starts a run in the session of the client', async () => {
    const { api, model } = await startWorld();
    model.on('Count', (call) => call.reply(`Step ${call.step}`));
    const { call } = await overHttp(api);
    const { runId } = await call('sessions_spawn', { task: 'Count' });
    expect((await call('agents_wait', { ids: [runId] })).completed).toMatchObject([{ result: 'Step 0' }]);
    const sent = await call('sessions_send', { sessionKey: runId, message: 'More', timeoutSeconds: 30 });
    expect(sent.reply).toBe('Step 1');

    const [{ sessionKey }] = (await api.ok('GET', '/v1/sessions?kind=root')).sessions;
    expect((await api.request('POST', `/v1/sessions/${sessionKey}/messages`, { message: 'Hi' })).status).toBe(400);
    expect((await api.ok('GET', '/v1/runs')).runs).toHaveLength(2);
  });

  test('refusals are tool errors, and caps and budgets hold', async () => {
    const { api } = await startWorld({ config: { agents: { defaults: { subagents: { maxChildrenPerAgent: 1 } } } } });
    const { call } = await overHttp(api);
    const poor = await call('sessions_spawn', { task: 'Spend', budget: { tokens: 1 } });
    expect((await call('agents_wait', { ids: [poor.runId] })).completed[0].error).toContain('budget');

    const refused = await call('sessions_spawn', { task: 'Work', groupId: 'g' });
    expect(refused).toMatchObject({ isError: true, correctedCall: { task: 'Work' } });
    expect(await call('sessions_spawn', refused.correctedCall)).toMatchObject({ status: 'accepted' });
    expect(await call('sessions_spawn', { task: 'More' })).toMatchObject({ isError: true, code: 'max_children' });
  });

  test("a cancellation ends that client's wait, and neither the child nor another's wait", async () => {
    const { api, model } = await startWorld();
    const { runId } = await (await overHttp(api)).call('sessions_spawn', { task: 'Work' });
    const streamEnded = Promise.withResolvers();
    async function watchingFetch(url, init) {
      const response = await fetch(url, init);
      if (init.body?.includes('"wait"')) response.clone().text().then(streamEnded.resolve);
      return response;
    }
    const cancel = new AbortController();
    const leaving = await overHttp(api, undefined, { fetch: watchingFetch });
    await leaving.startWaiting([runId], { signal: cancel.signal });
    const staying = await (await overHttp(api)).startWaiting([runId]);

    cancel.abort();

    expect(await streamEnded.promise).not.toContain('"result"');
    (await model.next('Work')).reply('Worked');
    expect((await staying.result).tasks).toMatchObject([{ result: 'Worked' }]);
  });

  test('children and their worktrees are in the project, and each project has its own children', async () => {
    const world = await startWorld();
    const project = await projectIn(world);
    const git = (line) =>
      execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@t', ...line.split(' ')], { cwd: project });
    for (const line of ['init -q', 'add .', 'commit -qm first']) git(line);
    world.model.on('Read', readsFile);
    const { call } = await overHttp(world.api, project);
    for (const worktree of [false, true]) await call('sessions_spawn', { task: 'Read', worktree });

    const { tasks } = await call('subagents', { action: 'wait', runIds: ['all'], until: 'all' });

    expect(tasks).toMatchObject([{ result: 'alpha' }, { result: 'alpha', worktree: { branch: expect.any(String) } }]);
    expect((await (await overHttp(world.api)).call('subagents', {})).tasks).toEqual([]);
  });

  test('a child can start in a folder of a project that lies outside the workspace', async () => {
    const world = await startWorld();
    const project = await projectIn(world);
    await mkdir(join(project, 'sub'));
    const { call } = await overHttp(world.api, project);
    expect(await call('sessions_spawn', { task: 'Work', cwd: 'sub' })).toMatchObject({ status: 'accepted' });
  });

  test("a project's .env is hidden from children", async () => {
    const world = await startWorld();
    const project = await projectIn(world);
    await writeFile(join(project, '.env'), 'KEY=hush');
    await (await overHttp(world.api, project)).call('sessions_spawn', { task: 'Look' });
    (await world.model.next('Look')).reply(tool('read', { path: '.env' }));
    expect(JSON.stringify((await world.model.next('Look')).toolResults)).not.toContain('hush');
  });

  test('a guest has only its own children, and only in a workspace', async () => {
    const world = await startWorld({ files: { 'sub/a.txt': 'inside' } });
    const [project, guest] = [await projectIn(world), await world.as('guest', { workspace: 'shared' })];
    await symlink(project, join(world.workspace, 'link'));
    world.model.on('Read', readsFile);
    async function readIn(folder, caller = guest) {
      const { call } = await overHttp(caller, folder);
      const { runId, code } = await call('sessions_spawn', { task: 'Read' });
      return code ?? (await call('agents_wait', { ids: [runId] })).completed[0].result;
    }

    for (const folder of [project, join(world.workspace, 'link'), join(world.folder, 'absent')])
      expect(await readIn(folder)).toBe('project_not_allowed');
    expect(await readIn(join(world.workspace, 'sub'))).toBe('inside');
    await world.api.ok('POST', '/v1/projects', { id: 'project', path: project });
    expect(await readIn(project)).toBe('project_not_allowed');
    expect(await readIn(project, await world.as('writer', { scopes: ['operator.write'] }))).toBe('alpha');

    const { runId } = await (await overHttp(world.api)).call('sessions_spawn', { task: 'Private' });
    const { call } = await overHttp(guest);
    expect((await call('subagents', {})).tasks).toEqual([]);
    expect(await call('subagents', { action: 'cancel', runId })).toMatchObject({ isError: true, code: 'not_found' });
    const reader = await overHttp(await world.as('reader', { scopes: ['operator.read'] }));
    expect(await reader.call('sessions_spawn', { task: 'Read' })).toMatchObject({ code: 'scope_required' });
  });
});

describe('over stdio', () => {
  async function overStdio(world, cwd, env = {}) {
    const transport = new StdioClientTransport({
      command: process.execPath,
      args: [BROOD_BIN, 'mcp'],
      cwd,
      env: { HOME: world.folder, BROOD_DATA_DIR: world.dataDir, BROOD_TOKEN: ADMIN_TOKEN, ...env },
      stderr: 'pipe',
    });
    let stderr = '';
    transport.stderr.on('data', (chunk) => {
      stderr += chunk;
    });
    return { ...(await connect(transport)), stderr: () => stderr };
  }

  test('it starts a Brood that outlives the client, and a wait rides out the crash of that Brood', async () => {
    const world = await prepareWorld({ config: { executor: { leaseSeconds: 2 } } });
    const project = await projectIn(world);
    const { configFile } = await cliIn(world);
    const first = await overStdio(world, project, {
      BROOD_CONFIG: configFile,
      BROOD_PORT: '0',
      REDIS_URL: world.redisUrl,
    });
    await expect.poll(first.stderr).toMatch(/stop it with `kill \d+`/);
    let pid = Number(/kill (\d+)/.exec(first.stderr())[1]);
    onTestFinished(() => void (pid && process.kill(pid, 'SIGKILL')));
    const { runId } = await first.call('sessions_spawn', { task: 'Read' });
    await world.model.next('Read');
    await first.client.close();

    const second = await overStdio(world, project);
    const { result } = await second.startWaiting([runId]);
    process.kill(pid, 'SIGKILL');
    pid = undefined;
    world.model.on('Read', readsFile);
    await world.launch();

    expect((await result).tasks).toMatchObject([{ runId, result: 'alpha' }]);
    expect([...first.errors, ...second.errors, second.stderr()]).toEqual(['']);
  });

  test('it does not start Brood on a brood.json5 that nobody has named', async () => {
    const { brood } = await cliIn(await prepareWorld({ files: { 'brood.json5': '{}' } }));
    const ended = await brood(['mcp', '--port', '0']);
    expect(ended).toMatchObject({ ...failure('start once with --config'), stdout: '' });
  });
});
