import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { beforeEach, expect, test } from 'vitest';
import { sh as onHost } from '../../../../../test/support/shell.ts';
import { noSandbox, open, owner, SECRET, scratch } from '../../../test/fixture.ts';

beforeEach(({ skip }) => skip(noSandbox !== undefined, noSandbox));

const key = (text) => `-----BEGIN PRIVATE KEY-----\n${text}\n`;
const INIT = 'git init -qb main; git config user.name Ada; git config user.email a@b';
const search = async (machine, pattern) =>
  (
    await machine.search({
      path: '.',
      text: { pattern },
      includeIgnored: true,
      limit: 99,
      signal: AbortSignal.timeout(9000),
    })
  ).map(({ path }) => path);

test('secret files are hidden at any depth from commands and file tools, unless they are named or samples', async () => {
  const secrets = {
    ...Object.fromEntries(
      ['.env', '.env.local', 'api/.env', 'a/b/c/prod.env', '密 钥/.ENV.production', 'a/.netrc'].map((name) => [
        name,
        `KEY=${SECRET}`,
      ]),
    ),
    'certs/server.pem': key(SECRET),
    '.npmrc': `\uFEFFregistry=https://npm.example/\r\n//npm.example/:_authToken=${SECRET}\r\n`,
  };
  const visible = {
    '.env.example': 'shown',
    'api/.env.test': 'shown',
    'api/.npmrc': 'shown=1\n_authToken=$NPM_TOKEN',
    'certs/ca.pem': 'shown',
    'api/main.ts': 'shown',
  };
  const { root } = scratch({ ...secrets, ...visible });
  onHost(root, 'ln -s api/.env link; mkdir web; ln -s ../.env web/.npmrc');
  const { sh, read, machine } = open({ root, secrets: { allow: ['.env.test'] } });

  const ways = 'mv api node_modules; mv a/b x; cp -r a y; ln .env z; rm -rf certs/server.pem';
  expect(await sh(`${ways}; cat link web/.npmrc; grep -rs . .`)).not.toContain(SECRET);
  expect(await sh('grep -rs . .')).not.toContain(SECRET);
  expect(await sh('cat .npmrc')).toMatch(/registry=https:..npm.example.\s*$/);
  expect(await sh('cat api/.env')).toContain('api/.env is a secret file, and hidden');
  expect((await sh('grep -rls shown .')).trim().split('\n')).toHaveLength(5);
  for (const path of [...Object.keys(secrets), 'link']) {
    await expect(read(path)).rejects.toThrow('sandbox.allowSecretFiles');
    await expect(machine.writeFile(path, '')).rejects.toThrow('a secret file');
    await expect(machine.updateFile(path, (old) => old)).rejects.toThrow('a secret file');
  }
  expect(await search(machine, SECRET)).toEqual([]);
  expect(await search(machine, 'shown')).toEqual(Object.keys(visible).sort());
  expect((await Array.fromAsync(machine.listFolder('certs'))).map(({ name }) => name)).toEqual(['ca.pem']);

  mkdirSync(join(root, 'a/b/new'));
  writeFileSync(join(root, 'a/b/new/.env'), SECRET);
  expect(await open({ root }).sh('cat a/b/new/.env')).not.toContain(SECRET);
});

test("git works as usual: committed files stay, a person's changes to them are never committed, and tokens are left out", async () => {
  const { root } = scratch({ 'test/fixture.key': key('fixture'), 'api/.env': 'KEY=\n', 'api/a.ts': 'a' });
  onHost(
    root,
    `${INIT}; git add .; git commit -qm first; echo 'KEY=${SECRET}' | tee api/.env > .env.local
    git remote add origin https://ann:hunter2@git.example/shop.git; git config http.extraHeader 'Authorization: hunter2'`,
  );
  const { sh, read } = open({ root });
  expect(await read('test/fixture.key')).toContain('fixture');
  await expect(read('.git/config')).rejects.toThrow('a secret file');
  expect(await sh('cat .git/config')).not.toContain('hunter2');
  expect(await sh('git remote get-url origin; cat api/.env')).toBe('https://git.example/shop.git\nKEY=\n');

  expect(await sh('git mv api/a.ts b.ts && echo more >> test/fixture.key && git add -A && git commit -qam work')).toBe(
    '',
  );
  expect(onHost(root, 'git show --name-status --no-renames --format=')).toBe(
    'D\tapi/a.ts\nA\tb.ts\nM\ttest/fixture.key',
  );
  expect(readFileSync(join(root, 'api/.env'), 'utf8')).toBe(`KEY=${SECRET}\n`);
  await sh('git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:b.ts),.env.local');
  expect(await open({ root }).sh('cat .env.local')).toBe('a');
});

test('what a run wrote itself stays visible to its later turns, until a person changes it', async () => {
  const { base, root } = scratch({ '.env.old': SECRET });
  const turnOf = (owner) => open({ root, secrets: { written: { folder: join(base, 'written'), owner } } });
  const first = turnOf('a');
  await first.machine.writeFile('.env.local', 'written\n');
  await first.sh('mkdir api; echo made > api/.env');
  expect(await first.sh('cat .env.local api/.env; echo last > .env')).toBe('written\nmade\n');

  // A person edits a hidden file while a command runs.
  const waiting = await first.machine.start({ command: 'read _', background: true });
  writeFileSync(join(root, '.env.old'), `${SECRET}!`);
  await waiting.kill();
  await first.machine.close();

  const all = 'cat .env.local api/.env .env .env.old 2>/dev/null';
  expect(await turnOf('a').sh(all)).toBe('written\nmade\nlast\n');
  expect(await turnOf('b').sh(all)).toBe('');
  writeFileSync(join(root, '.env'), SECRET);
  expect(await turnOf('a').sh(all)).toBe('written\nmade\n');
});

test("a token is left out of a git folder that lies outside root, and a skill's secrets are hidden too", async () => {
  const { base, root, outside } = scratch({ '../main/a.txt': 'a', '../outside/skill/.env': SECRET });
  onHost(
    join(base, 'main'),
    `${INIT}; git add .; git commit -qm first; git remote add origin https://hunter2@git.example/shop.git
    git worktree add -q ../root`,
  );
  const skill = join(outside, 'skill');
  const { sh, read } = open({ root, readable: [skill], secrets: { alsoIn: [skill] } });
  expect(await sh(`git commit -qm work --allow-empty; git remote get-url origin; cat ${skill}/.env 2>&-`)).toBe(
    'https://git.example/shop.git\n',
  );
  await expect(read(join(skill, '.env'))).rejects.toThrow('a secret file');
});

test('locking a folder shows no secret in it, and hides nothing else or from the quota', async () => {
  const { base, root } = scratch({ 'a/b/.env': SECRET, 'a/b/code': 'code' });
  // Root passes through any lock, so the owner becomes an ordinary user.
  if (process.getuid() === 0) onHost(base, 'chown -R 65534:65534 .');
  const script = `if (process.getuid() === 0) { process.setgid(65534); process.setuid(65534); }
    const root = ${JSON.stringify(root)};
    const machine = machines.localMachine({ root, sandbox: { network: false } });
    const run = async (command) => (await machines.runCommand(machine, { command, timeoutMs: 9000 })).output;
    await run('head -c 2000000 /dev/zero > a/b/large; chmod 0 a/b a');
    console.log(await new machines.DiskQuota({ folder: root, maxMb: 1 }).hasRoomFor(0));
    console.log(await run('chmod 700 a a/b; cat a/b/code a/b/.env 2>&-'))`;
  expect(await text(owner(script).stdout)).toBe('false\ncode\n');
});
