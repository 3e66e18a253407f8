import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, existsSync, openSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { noSandbox, open, owner, SECRET, scratch } from '../../test/fixture.ts';

beforeEach(({ skip }) => skip(noSandbox !== undefined, noSandbox));

const git = (cwd, ...args) => execFileSync('git', args, { cwd }).toString();
/** Prints those of the commands that succeed. */
const whichWork = (commands) => commands.map((each) => `(${each}) >/dev/null 2>&1 && echo '${each}'`).join('\n');

test('a command sees its folders, with the access given, and no others', async () => {
  const { base, root, outside } = scratch({ '../in/a': 'a', '../out/b': 'b' });
  const options = { root, hidden: [base], readable: [join(base, 'in')], writable: [join(base, 'out')] };
  const allowed = ['cp ../in/a ../out/c', 'touch x', 'touch /tmp/x ~/x'];
  const refused = [
    `ls ${outside}`,
    'touch ../in/x',
    'test -e /etc/shadow',
    'test -w /usr',
    `test -e /proc/${process.pid}`,
  ];
  expect(await open(options).sh(whichWork([...allowed, ...refused]))).toBe(`${allowed.join('\n')}\n`);
  expect(await open({ ...options, readOnly: true }).sh(whichWork(allowed))).toBe('touch /tmp/x ~/x\n');
});

test('hidden paths under root cannot be read, changed or moved into view', async () => {
  const { root } = scratch({ '.env': SECRET, 'a/b/config': SECRET, 'data/db': SECRET, 'data/staged/x': 'attached' });
  const hidden = ['.env', 'a/b/config', 'data', 'absent'].map((name) => join(root, name));
  const { sh } = open({ root, hidden, readable: [join(root, 'data/staged')] });
  const reads = ['cat .env', 'cat a/b/config', 'cat data/db', 'ln .env x'];
  const changes = ['echo > .env', 'rm .env', 'touch data/x', 'mv data x', 'mv a x', 'mv a/b x'];
  const ways = ['umount .env', 'unshare --user true'];
  expect(await sh(whichWork([...reads, ...changes, ...ways]))).toBe('');
  expect(await sh('cat data/staged/x; touch a/b/new')).toBe('attached');
  expect(existsSync(join(root, 'absent'))).toBe(false);
});

test("a machine's commands share temporary files and localhost, and another machine's do not", async () => {
  const { root } = scratch();
  const { machine, sh } = open({ root });
  const server = await machine.start({
    command: `node -e "net.createServer((s) => s.end('served')).listen(8080, '127.0.0.1')"`,
    background: true,
  });
  const fetch = 'cat < /dev/tcp/127.0.0.1/8080';
  const files = '/tmp/a ~/a /dev/shm/a';
  await expect.poll(() => sh(fetch)).toBe('served');
  await sh(`echo kept | tee ${files}`);
  expect(await sh(`cat ${files}`)).toBe('kept\n'.repeat(3));
  expect(await open({ root }).sh(whichWork([fetch, ...files.split(' ').map((file) => `cat ${file}`)]))).toBe('');

  await sh('sleep 60', { timeoutMs: 1 });
  expect(await sh(`kill -9 -1; ${fetch}`)).toMatch(/served$/);
  await server.kill();
  await expect.poll(() => sh(fetch)).toContain('Connection refused');
});

test('a machine holds namespaces only from its first command until it is closed', async () => {
  const script = `const held = () => fs.readdirSync('/proc/self/fd').map((fd) => '/proc/self/fd/' + fd)
      .filter((path) => fs.existsSync(path) && /^(mnt|net):/.test(fs.readlinkSync(path))).length;
    const machine = machines.localMachine(${JSON.stringify({ root: scratch().root, sandbox: { network: false } })});
    const run = () => machines.runCommand(machine, { command: 'true', timeoutMs: 9000 }).catch(() => {});
    for (const step of [() => machine.writeFile('a', ''), () => Promise.all([run(), run()]), () => machine.close(), run]) {
      await step();
      console.log(held());
    }`;
  expect(await text(owner(script).stdout)).toBe('0\n2\n0\n0\n');
});

test('a secret file that appears after the first command is hidden from the next', async () => {
  const { base, root } = scratch();
  const { sh } = open({ root, hidden: [join(root, '.env')] });
  await sh('true');
  writeFileSync(join(root, '.env'), SECRET);
  expect(await sh(whichWork(['cat .env', `mv ${base} /tmp/moved`, `mv ${root} /tmp/moved`, 'touch /dev/x']))).toBe('');
});

test('a server on the host can be reached only with the network on', async () => {
  const server = createServer((socket) => socket.end('reached')).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const command = `cat < /dev/tcp/127.0.0.1/${server.address().port}`;
  const { root } = scratch();
  expect(await open({ root }).sh(command)).toContain('Connection refused');
  expect(await open({ root, sandbox: { network: true } }).sh(command)).toBe('reached');
});

test('a command gets no descriptor from its owner, and none for its mounts', async () => {
  const { root, outside } = scratch();
  const fd = openSync(join(outside, 'secret'), 'r');
  onTestFinished(() => closeSync(fd));
  const script = `const machine = machines.localMachine(${JSON.stringify({ root, sandbox: { network: false } })});
    console.log((await machines.runCommand(machine, { command: 'ls -l /proc/self/fd/', timeoutMs: 9000 })).output)`;
  const stdio = ['ignore', 'pipe', 'inherit', ...Array(60).fill('ignore'), fd];
  const listing = await text(owner(script, { stdio }).stdout);
  expect(listing).toContain('63 -> /dev/null');
  expect(listing).not.toMatch(/brood-machine|socket|(user|mnt|net|ipc):/);
});

test('a locked folder does not pass for a hidden file being absent', async () => {
  const { base, root } = scratch({ 'a/config': SECRET });
  const options = { root, sandbox: { network: false }, hidden: [join(root, 'a/config')] };
  // Root passes through any lock, so the owner becomes an ordinary user.
  if (process.getuid() === 0) execFileSync('chown', ['-R', '65534:65534', base]);
  const script = `if (process.getuid() === 0) { process.setgid(65534); process.setuid(65534); }
    const machine = machines.localMachine(${JSON.stringify(options)});
    for (const command of ['echo ran; chmod 0 a', 'chmod 700 a; cat a/config']) {
      console.log(await machines.runCommand(machine, { command, timeoutMs: 9000 }).then((r) => r.output, String));
    }`;
  const said = await text(owner(script).stdout);
  execFileSync('chmod', ['700', join(root, 'a')]);
  expect(said).toMatch(/^ran\s+Error: Commands are unavailable until/);
});

test("a command can commit, but not choose what the user's git runs", async () => {
  const { root } = scratch({ file: 'x', '.env': SECRET });
  git(root, 'init', '-q', '--template=');
  const { sh } = open({ root, hidden: [join(root, '.env')] });
  expect(await sh('git add -A && git commit -qm work')).toBe('');
  expect(git(root, 'log', '--format=%an %s', '--name-only')).toBe('Brood work\n\nfile\n');
  const changes = ['touch .git/hooks/x', 'git config a.b c', 'mv .git/hooks x', 'rm .git/config', 'mv .git x'];
  expect(await sh(whichWork(changes))).toBe('');
  expect(await sh('echo .. > .git/commondir')).toBe('');
  expect(existsSync(join(root, '.git/commondir'))).toBe(false);
});

test("a worktree's private git folder is guarded in the same way", async () => {
  const { base, root } = scratch({ file: 'x' });
  const gitFolder = join(base, 'private');
  git(root, 'init', '-q', `--separate-git-dir=${gitFolder}`);
  const { machine, sh } = open({ root, writable: [gitFolder], hidden: [base] });
  expect(await sh('git add -A && git commit -qm work && git log --format=%s')).toBe('work\n');
  expect(await sh(whichWork(['git config a.b c', 'touch ../private/hooks/x', 'echo > .git', 'rm .git']))).toBe('');
  await expect(machine.writeFile('../private/config', '')).rejects.toThrow("git's own files");
});

test('a link in place of the hooks folder does not get its target mounted', async () => {
  const { root, outside } = scratch();
  git(root, 'init', '-q');
  rmSync(join(root, '.git/hooks'), { recursive: true, force: true });
  symlinkSync(outside, join(root, '.git/hooks'));
  expect(await open({ root }).sh(whichWork(['cat .git/hooks/secret', 'rm .git/hooks', 'git status']))).toBe(
    'git status\n',
  );
});

test('an npm project installs, builds and tests offline, on the Node that runs Brood', async () => {
  const scripts = { build: 'node -p process.version > built', test: 'node --test' };
  const { root } = scratch({
    'package.json': JSON.stringify({ scripts, dependencies: { two: 'file:two' } }),
    'two/package.json': '{"name":"two","version":"1.0.0"}',
    'two/index.js': 'module.exports = 2',
    'a.test.js': "require('node:assert').equal(require('two'), 2)",
  });
  expect(await open({ root }).sh('npm install && npm run build && npm test')).toMatch(/pass 1\n.*fail 0/);
  expect(readFileSync(join(root, 'built'), 'utf8')).toBe(`${process.version}\n`);
});
