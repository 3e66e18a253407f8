// What a child's tools can reach, and what is left of its commands. Every secret here is made up by the test.
import { execFileSync } from 'node:child_process';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { noSandbox, SECRET, sleeper } from '../../packages/machines/test/fixture.ts';
import { serve } from '../../packages/machines/test/servers.ts';
import { spawn, tool } from '../support/model.ts';
import { UNSANDBOXED } from '../support/steering.ts';
import { ADMIN_TOKEN, prepareWorld, startWorld } from '../support/world.ts';

const exec = (command, args) => tool('exec', { command, ...args });

/** Has the run with this task make some calls, and returns their results. Its next model call is left open. */
async function resultsOf(model, task, ...calls) {
  (await model.next(task)).reply(...calls);
  return (await model.next(task)).toolResults;
}

function makeRepository(workspace) {
  const script = 'git init -q && git -c user.name=t -c user.email=t@localhost commit -q --allow-empty -m first';
  execFileSync('sh', ['-c', script], { cwd: workspace });
}

/** A child with a worktree, once that is ready. */
async function inWorktree(api, model, task, args) {
  const { runId, childSessionKey: key } = await api.spawn(task, { worktree: true, ...args });
  const call = await model.next(task);
  return { runId, key, call, path: (await api.ok('GET', `/v1/sessions/${key}`)).worktree.path };
}

describe.skipIf(noSandbox)('with default settings', () => {
  test("a child builds and tests, but reaches no secret, no other child's worktree and no Redis", async () => {
    const files = {
      '.env': `KEY=${SECRET}`,
      'package.json': JSON.stringify({ scripts: { build: 'cp source.js built.js', test: 'node built.js' } }),
    };
    const config = { models: { providers: { local: { apiKey: SECRET } } } };
    const { model, launch, folder, workspace, dataDir, redisUrl } = await prepareWorld({ files, config });
    makeRepository(workspace);
    const { api, port } = await launch(undefined, { env: { MADE_UP_KEY: SECRET } });
    const other = await inWorktree(api, model, 'Other');
    const secrets = [join(dataDir, 'planted'), join(other.path, 'work.txt')];
    for (const path of secrets) writeFileSync(path, SECRET);
    symlinkSync(secrets[0], join(workspace, 'link'));
    secrets.push('link', '.env', join(folder, `brood-${port}.json5`));
    const connect = (to) =>
      exec(`node -e "net.connect(${to}, '127.0.0.1', process.exit).on('error', (error) => console.log(error.code))"`);

    await api.spawn('Build');
    const [, built, ...rest] = await resultsOf(
      model,
      'Build',
      tool('write', { path: 'source.js', content: 'console.log("passed", 6 * 7)' }),
      exec('npm run -s build && npm test -s'),
      connect(new URL(redisUrl).port),
      connect(port),
      exec('env; cat /proc/*/environ'),
      ...secrets.flatMap((path) => [exec(`cat ${path}`), tool('read', { path })]),
    );

    expect(built).toBe('passed 42\n[exit code 0]');
    expect(rest.slice(0, 2)).toEqual(Array(2).fill('ECONNREFUSED\n[exit code 0]'));
    expect(rest[2]).toContain('PATH=');
    for (const secret of [SECRET, ADMIN_TOKEN, redisUrl]) expect(JSON.stringify(rest)).not.toContain(secret);
  });

  test.each(['a cancel', 'a timeout', 'the end of its turn', 'kill -9 of its executor'])(
    'no process survives %s, not even a daemon',
    async (ending) => {
      const { model, launch, inProcess } = await prepareWorld();
      const { api, kill } = await (ending.startsWith('kill') ? launch() : inProcess());
      const { command, count } = sleeper();
      const { runId } = await api.spawn('Work', { runTimeoutSeconds: ending === 'a timeout' ? 3 : 0 });
      (await model.next()).reply(exec(`(setsid nohup ${command} &>/dev/null &); ${command}`, { background: true }));
      const next = await model.next();
      await expect.poll(count).toBe(2);

      if (ending === 'a cancel') await api.cancel(runId);
      if (ending === 'the end of its turn') next.reply('Done');
      await kill?.();

      await expect.poll(count).toBe(0);
    },
  );

  test("a guest's commands are sandboxed even where the admin's are not", async () => {
    const { api, as, model, folder } = await startWorld({ config: UNSANDBOXED });
    writeFileSync(join(folder, 'outside'), SECRET);
    await api.spawn('Admin');
    await (await as('guest', { workspace: 'shared' })).spawn('Guest');

    expect(String(await resultsOf(model, 'Admin', exec('cat ../outside')))).toContain(SECRET);
    expect(String(await resultsOf(model, 'Guest', exec('cat ../outside')))).toContain('No such file');
  });
});

test.skipIf(noSandbox)(
  "an agent's allow list and limits bind its tools, and another agent has no network",
  async () => {
    const site = await serve((_, response) => response.end('allowed'));
    const sandbox = { network: { allow: [`localhost:${site.port}`] }, limits: { tempMb: 1 } };
    const { model, inProcess, redisUrl } = await prepareWorld({
      config: { agents: { entries: { online: { sandbox } } } },
    });
    const { api } = await inProcess();
    const redis = `http://localhost:${new URL(redisUrl).port}`;
    await api.spawn('Online', { agentId: 'online' });
    await api.spawn('Offline');

    const [fetched, refused, proxied, filled] = await resultsOf(
      model,
      'Online',
      tool('web_fetch', { url: site.url }),
      tool('web_fetch', { url: redis }),
      exec(`no_proxy= NO_PROXY= git ls-remote ${redis}`),
      exec('head -c 2M /dev/zero > /tmp/large'),
    );
    expect(fetched).toMatch(/untrusted.*\nallowed$/);
    for (const result of [refused, proxied]) expect(result).toMatch(/is not allowed.*sandbox\.network\.allow/);
    expect(filled).toContain('sandbox.limits.tempMb');

    const offline = await model.next('Offline');
    expect(JSON.stringify(offline.body)).not.toContain('web_fetch');
    offline.reply(tool('web_fetch', { url: site.url }));
    expect(JSON.stringify((await model.next('Offline')).toolResults)).toContain('sandbox.network');
    expect(site.seen).toHaveLength(1);
  },
);

test('without bubblewrap a command is refused with advice, and does not run bare', async () => {
  const { model, inProcess, launch, workspace } = await prepareWorld();
  const { api } = await inProcess(['gateway', 'spawn-admission']);
  await launch('run-executor', { env: { PATH: workspace } });
  await api.spawn('Work');

  expect(String(await resultsOf(model, 'Work', exec('echo ran')))).toMatch(/^Commands are unavailable: .*sandbox.mode/);
});

test('a sandboxed session cannot spawn an unsandboxed one, and sandbox=require refuses one', async () => {
  const agents = { defaults: { subagents: { allowAgents: ['*'] } }, entries: { bare: { sandbox: { mode: 'off' } } } };
  const { api, model } = await startWorld({ config: { agents } });
  const refused = { status: 'forbidden', code: 'sandbox_required' };
  await api.start('Lead');

  expect(await resultsOf(model, 'Lead', spawn('Help', { agentId: 'bare' }))).toMatchObject([refused]);
  const required = await api.request('POST', '/v1/spawns', { task: 'Help', agentId: 'bare', sandbox: 'require' });
  expect(required.body).toMatchObject(refused);
});

describe('cwd', () => {
  const outcome = async (api, cwd, args) => {
    const { body } = await api.request('POST', '/v1/spawns', { task: 'Work', cwd, ...args });
    return body.code ?? body.status;
  };

  test("beyond the agents' workspaces is for an admin, and never for a sandboxed child", async () => {
    const agents = { entries: { bare: { sandbox: { mode: 'off' } }, apart: { workspace: 'apart' } } };
    const { api, as, folder } = await startWorld({ config: { agents }, files: { 'sub/a': '', '../apart/a': '' } });
    const operator = await as('operator', { scopes: ['operator.write'] });
    const bare = { agentId: 'bare' };
    const { sessionKey } = await operator.ok('POST', '/v1/sessions', bare);

    expect(await outcome(api, folder, bare)).toBe('accepted');
    expect(await outcome(api, folder)).toBe('cwd_not_allowed');
    expect(await outcome(api, '../apart')).toBe('cwd_not_allowed');
    expect(await outcome(operator, folder, bare)).toBe('cwd_not_allowed');
    expect(await outcome(operator, '../apart', bare)).toBe('accepted');
    expect(await outcome(operator, '../apart', { requesterSessionKey: sessionKey })).toBe('cwd_not_allowed');
    expect(await outcome(operator, 'sub', { requesterSessionKey: sessionKey })).toBe('accepted');
  });

  test('does not lead out through a link, nor tell what exists beyond', async () => {
    const { as, folder, workspace } = await startWorld();
    const guest = await as('guest', { workspace: 'shared' });
    mkdirSync(join(folder, 'there'));
    symlinkSync(folder, join(workspace, 'up'));
    symlinkSync(join(folder, 'absent'), join(workspace, 'dangling'));

    for (const cwd of ['../there', '../absent', 'up/there', 'up/absent', 'dangling']) {
      expect(await outcome(guest, cwd), cwd).toBe('cwd_not_allowed');
    }
    expect(await outcome(guest, 'absent')).toBe('invalid_cwd');
  });

  test('does not lead into the data folder, even where the workspace holds that', async () => {
    const config = ({ folder }) => ({ agents: { defaults: { workspace: folder } } });
    const { api, dataDir } = await startWorld({ config, files: { '../data/inner/a': '' } });

    expect(await outcome(api, join(dataDir, 'inner'))).toBe('cwd_not_allowed');
    expect(await outcome(api, 'workspace')).toBe('accepted');
  });

  test("may be a worktree that the requester has or started, but not its sibling's or another tree's", async () => {
    const { api, as, model, workspace } = await startWorld();
    makeRepository(workspace);
    const guest = await as('guest', { workspace: 'shared' });
    const root = async (of) => ({ requesterSessionKey: (await of.ok('POST', '/v1/sessions', {})).sessionKey });
    const fromRoot = await root(guest);
    const [one, two] = await Promise.all(['One', 'Two'].map((task) => inWorktree(guest, model, task, fromRoot)));
    const fromOne = { requesterSessionKey: one.key };

    expect(await outcome(guest, two.path, fromRoot)).toBe('accepted');
    expect(await outcome(guest, one.path, fromOne)).toBe('accepted');
    expect(await outcome(guest, two.path, fromOne)).toBe('cwd_not_allowed');
    expect(await outcome(guest, workspace, fromOne)).toBe('cwd_not_allowed');
    expect(await outcome(api, two.path, await root(api))).toBe('cwd_not_allowed');
  });
});
