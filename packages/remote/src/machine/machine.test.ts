import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { makeKey, noSshd } from '../../../../test/support/sshd.ts';
import { sleeper } from '../../../machines/test/fixture.ts';
import { MachineLost } from '../index.ts';
import { here, open, scratch } from '../testing/fixtures.ts';
import { startHost } from '../testing/host.ts';

function machineOn(host, place = {}) {
  const address = host.newAddress();
  const root = join(address.folder, 'root');
  mkdirSync(join(root, 'sub'), { recursive: true });
  return { address, root, ...open(address, host.profile, { root, ...place }) };
}

async function ownHost(...options) {
  const host = await startHost(...options);
  onTestFinished(() => host.sshd.stop());
  return host;
}

describe.skipIf(noSshd)(noSshd ?? 'a machine over ssh', () => {
  let host: Awaited<ReturnType<typeof startHost>>;
  beforeAll(async () => {
    host = await startHost();
    writeFileSync(join(host.sshd.dir, 'home/.bashrc'), 'echo a talkative login script');
    return () => host.sshd.stop();
  });

  test('files of any name and content are written, read, edited and listed', async () => {
    const { machine, root, read } = machineOn(host, { cwd: 'sub' });
    const names = [`-it's "$(touch ran)" \`touch ran\` \\ * 名\n`, '..dots', '.hidden'];
    for (const name of names) await machine.writeFile(name, name);
    for (const name of names) expect(await read(name)).toBe(name);
    const bytes = randomBytes(5_000_000);
    await machine.writeFile('new/deep/large.bin', bytes);
    expect((await buffer(machine.readFile('new/deep/large.bin'))).equals(bytes)).toBe(true);

    here(root, 'cd sub; : > run.sh; chmod 750 run.sh; ln -s run.sh link; mkfifo pipe');
    expect(await read('link')).toBe('');
    const append = (content) => Buffer.concat([content, Buffer.from('x')]);
    await Promise.all(['run.sh', 'link', '../sub/run.sh'].map((path) => machine.updateFile(path, append)));
    expect(await read('run.sh')).toBe('xxx');
    expect(statSync(join(root, 'sub/run.sh')).mode & 0o777).toBe(0o750);
    const kinds = Object.fromEntries((await Array.fromAsync(machine.listFolder('.'))).map((e) => [e.name, e.kind]));
    expect(kinds).toEqual({
      ...Object.fromEntries(names.map((name) => [name, 'file'])),
      ...{ new: 'folder', 'run.sh': 'file', link: 'link', pipe: 'other' },
    });
    await expect(read('pipe')).rejects.toThrow('pipe: not a regular file');
    await expect(read('missing')).rejects.toThrow('missing: no such file or directory');
    await expect(machine.writeFile('new', 'x')).rejects.toThrow('new: a folder, not a file');
  });

  test('searches stay inside root, and need no ripgrep to be installed', async () => {
    const { machine, root } = machineOn(host, { cwd: 'sub' });
    here(
      root,
      `git init -q; echo '*.log' > .gitignore; echo needle | tee ../outside sub/a.log "sub/it's 名" >/dev/null`,
    );
    here(root, 'ln -s ../.. sub/up; ln -s ../../outside sub/link');
    const find = (more) => machine.search({ path: '.', limit: 9, signal: new AbortController().signal, ...more });
    const hit = { path: "it's 名", line: { number: 1, text: 'needle', isMatch: true } };
    expect(await find({ text: { pattern: "needle|'$(touch ran)" } })).toEqual([hit]);
    expect(await find({ path: hit.path, text: { pattern: 'needle' } })).toEqual([hit]);
    expect(await find({ glob: '*.log', includeIgnored: true })).toEqual([{ path: 'a.log' }]);
    await expect(find({ text: { pattern: '(' } })).rejects.toThrow('unclosed group');
    for (const path of ['up', 'link']) await expect(find({ path })).rejects.toThrow('leads outside');
    await machine.updateFile('new/file', (content) => Buffer.from(`${content}made`), { create: true });
    expect(readFileSync(join(root, 'sub/new/file'), 'utf8')).toBe('made');
  });

  test('file operations stay inside root, and refused content is not run', async () => {
    const { machine, address, root, read, run } = machineOn(host);
    here(root, 'echo private > ../secret; mkdir ../root2; ln -s .. up; ln -s ../secret file; ln -s ../new dangling');
    here(root, 'ln -s missing/../../new winding; ln -s loop loop');
    for (const path of [
      '../secret',
      '../root2/x',
      `${address.folder}/secret`,
      'up/secret',
      'file',
      'dangling',
      'winding',
    ]) {
      await expect(read(path)).rejects.toThrow('leads outside');
      await expect(machine.writeFile(path, `touch "${address.folder}/ran"\n`)).rejects.toThrow('leads outside');
    }
    await expect(Array.fromAsync(machine.listFolder('up'))).rejects.toThrow('leads outside');
    await expect(run('pwd', { workdir: 'up' })).rejects.toThrow('leads outside');
    await expect(read('loop')).rejects.toThrow('too many symbolic links');
    expect(readdirSync(address.folder).sort()).toEqual(['root', 'root2', 'secret']);
    expect(readFileSync(join(address.folder, 'secret'), 'utf8')).toBe('private\n');
  });

  test('a command runs there, with its own environment, and reports both streams and its exit code', async () => {
    const { run, root } = machineOn(host);
    const command = `echo "$ON_TEST_HOST $PWD $GIVEN \${VITEST-none} \${SSH_AUTH_SOCK-none}"; cat; printf 'é' >/dev/stderr; exit 3`;
    expect(await run(command, { workdir: 'sub', env: { GIVEN: `'$x` } })).toEqual({
      output: `${host.sshd.dir} ${root}/sub '$x none none\né`,
      outcome: { status: 'exited', exitCode: 3 },
    });
    expect((await run('kill -9 0')).outcome).toEqual({ status: 'exited', exitCode: 137 });
    expect((await run('seq 300000')).output).toMatch(/^1\n2\n.*characters cut.*\n300000\n$/s);
  });

  test('a background process takes input in order, and is listed until collected', async () => {
    const { machine, root } = machineOn(host);
    const started = await machine.start({ command: 'echo ready; cat > input', background: true });
    await expect.poll(() => started.collect().output).toBe('ready\n');
    const pieces = ['a\\n%s\x001\n', '.', '\n', '名'.repeat(50_000), 'end'];
    for (const piece of pieces) started.write(piece);
    started.endInput();
    expect(await started.ended).toEqual({ status: 'exited', exitCode: 0 });
    expect(readFileSync(join(root, 'input'), 'utf8')).toBe(pieces.join(''));
    expect(machine.backgroundProcesses()).toEqual([started]);
    started.collect();
    expect(machine.backgroundProcesses()).toEqual([]);
  });

  test('nothing outlasts an exit, a time limit, a cancel or a close', async () => {
    const { machine, run } = machineOn(host);
    const { command: sleep, count } = sleeper();
    const family = `${sleep} & setsid ${sleep} >/dev/null 2>&1 &`;
    await run(family);
    expect((await run(`${family} ${sleep}`, { timeoutMs: 200 })).outcome).toEqual({ status: 'timed-out' });
    expect(count()).toBe(0);

    const cancel = new AbortController();
    const cancelled = await machine.start({ command: `${family} ${sleep}`, signal: cancel.signal });
    const deaf = await machine.start({ command: `trap '' TERM; ${family} ${sleep}`, background: true });
    deaf.write('x'.repeat(100_000));
    await expect.poll(count).toBe(6);
    cancel.abort();
    expect(await cancelled.ended).toEqual({ status: 'killed' });
    expect(count()).toBe(3);
    await machine.close();
    expect(count()).toBe(0);
    await expect(run('true')).rejects.toThrow('was not started');
  });

  test('nothing outlasts kill -9 of the process that started it', async () => {
    const { address, root } = machineOn(host);
    const { command: sleep, count } = sleeper();
    const script = `import { remoteMachine } from ${JSON.stringify(new URL('../index.ts', import.meta.url))};
      await remoteMachine(...${JSON.stringify([address, host.profile, { root }])})
        .start({ command: 'setsid ${sleep} & ${sleep}' });`;
    const executor = spawn(process.execPath, ['--input-type=module', '-e', script], { stdio: 'inherit' });
    onTestFinished(() => void executor.kill('SIGKILL'));
    await expect.poll(count).toBe(2);
    executor.kill('SIGKILL');
    await expect.poll(count).toBe(0);
  });

  test('later calls and later turns use the first connection', async () => {
    const { address, root, run } = machineOn(host);
    await run('echo text > a');
    const { connections } = host.sshd.traffic;
    for (let turn = 0; turn < 3; turn++) {
      const { machine, read, there } = open(address, host.profile, { root });
      expect([await read('a'), await there('cat a')]).toEqual(['text\n', 'text']);
      await machine.close();
    }
    expect(host.sshd.traffic.connections).toBe(connections);
  });

  test('more calls at once than a connection allows all run, on a host with another type of key', async () => {
    const { there } = machineOn(await ownHost({ settings: ['MaxSessions 2'], keyType: 'ecdsa' }));
    const numbers = ['1', '2', '3', '4', '5'];
    expect(await Promise.all(numbers.map((number) => there(`echo ${number}`)))).toEqual(numbers);
  });

  test('a host with another key is refused', async () => {
    const address = host.newAddress();
    address.route.hostKey = makeKey(join(scratch(), 'other'));
    const refused = open(address, host.profile, { root: address.folder }).run('touch ran');
    await expect(refused).rejects.toThrow(MachineLost);
    await expect(refused).rejects.toThrow('host key is not the configured one');
    expect(existsSync(join(address.folder, 'ran'))).toBe(false);
  });

  test('a machine whose folder is gone is lost', async () => {
    const { address, read, run } = machineOn(host);
    rmSync(address.folder, { recursive: true });
    await expect(read('a')).rejects.toThrow(MachineLost);
    await expect(run('true')).rejects.toThrow(MachineLost);
  });

  test('a host that goes down or silent is lost, while a quiet command or a dropped connection is not', async () => {
    const own = await ownHost({}, { unreachableSeconds: 2 });
    const { machine, root, read, run, there } = machineOn(own);
    const running = async (name) => {
      const started = await machine.start({ command: `touch ${name}; sleep 60` });
      await expect.poll(() => existsSync(join(root, name))).toBe(true);
      return started;
    };
    expect(await there('sleep 2.2; echo whole > a; echo done')).toBe('done');

    own.sshd.cutAfter(100_000);
    await expect(machine.writeFile('a', randomBytes(1_000_000))).rejects.toThrow(
      'a: The connection to the machine broke',
    );
    expect(await read('a')).toBe('whole\n');

    for (const state of ['down', 'silent']) {
      const started = await running(state);
      own.sshd.set(state);
      await expect(run('true')).rejects.toThrow(MachineLost);
      await started.ended;
      expect(() => started.collect()).toThrow(MachineLost);
      own.sshd.set('up');
    }
  });
});
