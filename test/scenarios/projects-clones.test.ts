import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { noSandbox } from '../../packages/machines/test/fixture.ts';
import { cliIn } from '../cli/processes.ts';
import { apiAt } from '../support/api.ts';
import { spawn, yieldTurn } from '../support/model.ts';
import { freePort } from '../support/redis.ts';
import { sessionPath } from '../support/spawning.ts';
import { ADMIN_TOKEN, prepareWorld, startWorld } from '../support/world.ts';
import { obeyCommands, repositoryAt, runIn, sh, startGitServer } from './projects-support.ts';

const TOKEN = 'made-up-git-token-0123456789';

/** A world whose `gitHosts` lists a server with the repository `team/app`. */
async function withServer(start, token = TOKEN, worktrees = {}) {
  let server: Awaited<ReturnType<typeof startGitServer>>;
  const world = await start({
    async config({ folder }) {
      server = await startGitServer(join(folder, 'served'), TOKEN);
      return { gitHosts: { [server.host]: { token, allowHttp: true } }, worktrees };
    },
  });
  obeyCommands(world.model);
  const script = "mkdir .brood; echo 'touch made.local' > .brood/worktree-setup.sh";
  const remote = repositoryAt(join(world.folder, 'served/team/app'), script);
  return { ...world, server, remote, cloned: { visible: true, projectGitUrl: server.urlOf('team/app') } };
}

describe.skipIf(noSandbox)('a clone', () => {
  test('is made with a token that appears in no transcript, log, error or file', async () => {
    const world = await withServer(prepareWorld);
    const { server, cloned, dataDir, redis, redisUrl, model } = world;
    const { brood, configFile } = await cliIn(world, { REDIS_URL: redisUrl, BROOD_TOKEN: ADMIN_TOKEN });
    const port = await freePort();
    const up = brood(['up', '--config', configFile, '--port', `${port}`], { env: { BROOD_LOG_LEVEL: 'trace' } });
    const api = apiAt(`http://127.0.0.1:${port}`, ADMIN_TOKEN);
    await expect.poll(() => api.ok('GET', '/v1/me')).toBeDefined();

    const [worked, missing] = await Promise.all([
      runIn(api, 'cat a.txt; ls; git commit -qm mine --allow-empty; git config -l; env', cloned),
      runIn(api, 'true', { ...cloned, projectGitUrl: server.urlOf('team/none') }),
    ]);

    expect(worked.result).toMatch(/^first\na.txt\n(?!made.local)/);
    expect(sh(dataDir, `git --git-dir clones/*.git log -1 --format=%s ${worked.worktree.branch}`)).toBe('mine');
    expect(missing).toMatchObject({ status: 'failed', error: expect.stringContaining('not found') });
    const stored = [];
    for (const key of await redis.keys('*')) {
      const read = { string: ['get'], hash: ['hvals'], list: ['lrange', 0, -1], stream: ['xrange', '-', '+'] };
      const [command, ...args] = read[await redis.type(key)] ?? ['exists'];
      stored.push(await redis.call(command, key, ...args));
    }
    const everything = JSON.stringify([worked, missing, stored, up.output, model.calls()]);
    for (const secret of [TOKEN, server.credentials]) {
      expect(everything).not.toContain(secret);
      expect(sh(dataDir, `grep -rlF '${secret}' . || true`)).toBe('');
    }
  });

  test("follows its remote, keeps the children's branches, and is inherited", async () => {
    const { api, model, remote, cloned, dataDir } = await withServer(startWorld);
    sh(remote, 'git branch topic; git branch brood');
    const first = await runIn(api, 'git commit -qm mine --allow-empty', { ...cloned, worktreeBaseRef: 'topic' });
    sh(remote, 'git branch -D topic; git switch -qc topic/next; echo second > a.txt; git commit -qam second');

    await api.spawn('Parent', cloned);
    (await model.next('Parent')).reply(spawn('$ cat a.txt', { worktree: true }), yieldTurn());

    expect((await model.next('Parent')).results).toMatchObject([{ result: 'second' }]);
    expect(sh(dataDir, `git --git-dir clones/*.git rev-parse ${first.worktree.branch}`)).toBe(first.worktree.head);
  });

  test("is deleted when it is idle, unless it holds a child's work", async () => {
    const { api, server, folder, cloned, dataDir } = await withServer(startWorld, TOKEN, { idleDays: 2 / 86_400 });
    repositoryAt(join(folder, 'served/team/docs'));
    const worked = await runIn(api, 'echo draft > b.txt', { ...cloned, worktreeName: 'fix' });
    const looked = await runIn(api, 'ls', { ...cloned, projectGitUrl: server.urlOf('team/docs') });
    const clones = () => sh(dataDir, 'ls clones').split('\n');
    expect(clones()).toHaveLength(2);

    for (const { sessionKey } of [worked, looked]) await api.ok('DELETE', sessionPath(sessionKey));

    await expect.poll(clones).toHaveLength(1);
    expect(sh(dataDir, 'git --git-dir clones/*.git show refs/brood/snapshots/fix:b.txt')).toBe('draft');
  });

  test('fails its run when the token is refused, and follows no redirect', async () => {
    const { api, server, cloned } = await withServer(startWorld, 'made-up-wrong-token');

    const moved = await runIn(api, 'true', { ...cloned, projectGitUrl: server.urlOf('moved/team/app') });
    expect(moved.error).toContain('301');
    expect(server.requests).toEqual(['/moved/team/app/info/refs']);

    const { error } = await runIn(api, 'true', cloned);
    expect(error).toMatch(/refused the credentials.*gitHosts/);
    expect(error).not.toContain('made-up-wrong-token');
  });
});

test('a URL is refused unless its host is listed, and its child is visible', async () => {
  const { api, server, remote, cloned } = await withServer(startWorld);
  const refusal = async (args) => (await api.request('POST', '/v1/spawns', { task: 'Ann', ...cloned, ...args })).body;
  const unlisted = await startGitServer(remote, TOKEN);

  for (const projectGitUrl of [remote, `file://${remote}`, `http://me:${TOKEN}@${server.host}/team/app`]) {
    const { error } = await refusal({ projectGitUrl });
    expect(error).toContain('must be https://HOST/PATH');
    expect(error).not.toContain(TOKEN);
  }
  expect((await refusal({ projectGitUrl: unlisted.urlOf('app') })).error).toContain('not one of the hosts');
  expect((await refusal({ visible: undefined })).error).toContain('visible');
  expect((await refusal({ cwd: remote })).error).toMatch(/cwd.*projectGitUrl/);
  expect([...server.requests, ...unlisted.requests]).toEqual([]);
});
