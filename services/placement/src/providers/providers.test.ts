import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { dockerEngine, fetchWork, MachineLost, sendWork } from '@brood/remote';
import { beforeAll, describe, expect, inject, onTestFinished, test } from 'vitest';
import { noSandbox } from '../../../../packages/machines/test/fixture.ts';
import {
  here,
  MUCH_WORK,
  managedWorktree,
  open,
  parseProfile,
  STATE,
  scratch,
} from '../../../../packages/remote/src/testing/fixtures.ts';
import { makeKey, noSshd, startSshd } from '../../../../test/support/sshd.ts';
import { PlacedMachines } from '../placed-machines.ts';

const EXAMPLE = fileURLToPath(new URL('../../../../infra/placement', import.meta.url));
const IMAGE = 'brood-worker:test';

/** An installation of its own, whose machines go with the test. */
function machinesFor(settings) {
  const profile = parseProfile(settings);
  const machines = new PlacedMachines(randomUUID());
  onTestFinished(async () => {
    for (const name of await machines.list(profile).catch(() => []))
      await machines.destroy(name, profile).catch(() => {});
  });
  const provision = (id, choice = {}) =>
    machines.provision({ id, profile, os: 'linux', machineClass: 'standard', ...choice });
  return { machines, profile, provision };
}

async function server(options?) {
  const sshd = await startSshd(options);
  onTestFinished(() => sshd.stop());
  return sshd;
}

/** What every provider must do. `proof` is a command that succeeds only on its machine. */
async function wholeLife(settings, proof) {
  const { machines, profile, provision } = machinesFor(settings);
  const [address, twin] = await Promise.all([provision('agent:main:子'), provision('agent:main:子')]);
  expect([twin, await provision('agent:main:子')]).toEqual([address, address]);
  expect(await machines.list(profile)).toEqual([machines.nameOf('agent:main:子')]);
  expect(await machines.inspect(address, profile)).toEqual({ state: 'ready' });
  const other = new PlacedMachines(randomUUID());
  expect(await other.list(profile)).toEqual([]);
  await expect(other.destroy(address.name, profile)).rejects.toThrow('not a machine of this installation');

  const worktree = managedWorktree();
  const { machine, there } = open(address, profile, await sendWork(worktree, address, profile));
  await machine.writeFile('test.sh', `${proof} && grep -q edited a.txt && echo passed`);
  await machine.updateFile('a.txt', () => Buffer.from('edited\n'));
  await there(`sh test.sh > result; ${MUCH_WORK}`);
  expect(existsSync(join(worktree.path, 'result'))).toBe(false);
  await fetchWork(worktree, address, profile);
  expect(here(worktree.path, 'git show HEAD:result HEAD:a.txt')).toBe('passed\nedited');
  expect(here(worktree.path, STATE)).toBe(await there(STATE));

  await Promise.all([machines.destroy(address.name, profile), machines.destroy(address.name, profile)]);
  await machines.destroy(address.name, profile);
  expect(await machines.list(profile)).toEqual([]);
  expect((await machines.inspect(address, profile)).state).toBe('gone');
  await expect(there('true')).rejects.toThrow(MachineLost);
  await expect(fetchWork(worktree, address, profile)).rejects.toThrow(MachineLost);
}

const withoutSsh = noSshd ?? noSandbox;

describe.skipIf(withoutSsh)(withoutSsh ?? 'ssh', () => {
  const poolOf = ({ identityFile, folder }, ...hosts) => ({ provider: 'ssh', identityFile, folder, hosts });

  test('a child works on its machine, and its work comes back', async () => {
    const sshd = await server();
    await wholeLife(poolOf(sshd, sshd.endpoint), '[ "$ON_TEST_HOST" ]');
  });

  test('hosts fill to their capacity, a freed place is reused, and a dead host is passed over', async () => {
    const first = await server();
    const second = await server({ identityFile: first.identityFile });
    const hosts = [first, second].map(({ endpoint }) => ({ ...endpoint, capacity: 2 }));
    const { machines, profile, provision } = machinesFor({ ...poolOf(first, ...hosts), folder: '-my pool' });
    const results = await Promise.allSettled(['a', 'b', 'c', 'd', 'e'].map((id) => provision(id)));
    const addresses = results.flatMap((result) => result.value ?? []);
    expect(addresses).toHaveLength(4);
    expect(results.find((result) => result.reason).reason.message).toContain('is full, with a capacity of 2');

    const [onFirst, onSecond] = hosts.map(({ port }) => addresses.find(({ route }) => route.port === port));
    const running = await open(onFirst, profile, { root: onFirst.folder }).machine.start({
      command: 'touch on; sleep 60',
    });
    await expect.poll(() => existsSync(join(onFirst.folder, 'on'))).toBe(true);
    await machines.destroy(onFirst.name, profile);
    expect(await running.ended).toEqual({ status: 'exited', exitCode: 137 });

    second.set('down');
    const address = await provision('f');
    expect(address.route.port).toBe(first.endpoint.port);
    expect((await machines.inspect(onSecond, profile)).state).toBe('unreachable');
    await expect(machines.destroy(onSecond.name, profile)).rejects.toThrow(MachineLost);

    // As a kill between taking a place and making the folder leaves it.
    rmSync(address.folder, { recursive: true });
    expect(await provision('f')).toEqual(address);
    expect(await machines.list(profile)).toHaveLength(2);
    await machines.destroy(address.name, profile);
    expect(await machines.list(profile)).toHaveLength(1);
  });
});

describe.skipIf(withoutSsh)(withoutSsh ?? 'command', () => {
  function cloud(script, more = {}) {
    const file = join(scratch(), 'cloud.sh');
    writeFileSync(file, script);
    return { provider: 'command', command: ['sh', file], identityFile: '/nonexistent', ...more };
  }

  test('a child works on its machine once it has booted, and its work comes back', async () => {
    const sshd = await server();
    const script = `case $1 in
      create) mkdir -p "$DISKS/$2"; touch "$DISKS/$3-$4"; echo "$ENDPOINT" ;;
      destroy) rm -rf "$DISKS/$2" ;;
      list) ls "$DISKS" ;;
      esac`;
    const { identityFile, folder, endpoint } = sshd;
    const env = { DISKS: folder, ENDPOINT: JSON.stringify(endpoint) };
    sshd.set('down');
    const life = wholeLife(cloud(script, { identityFile, folder, env }), '[ "$ON_TEST_HOST" ] && [ -z "$DISKS" ]');
    await expect.poll(() => sshd.traffic.connections).toBeGreaterThan(0);
    sshd.set('up');
    await life;
    expect(readdirSync(folder)).toEqual(['linux-standard']);
  });

  test.each([
    ['echo "no quota for $TOKEN$VITEST." >&2; exit 1', 'failed to create: no quota for [hidden].'],
    ['echo Creating...', 'its output is not JSON'],
    [`echo '{"host": "127.0.0.1", "user": "u"}'`, 'hostKey'],
    ['[ $1 = list ] || sleep 60', 'took more than 1 s'],
  ])('a failure names its cause: %s', async (script, error) => {
    const { provision } = machinesFor(cloud(script, { env: { TOKEN: 'a made-up token' }, timeoutSeconds: 1 }));
    await expect(provision('a')).rejects.toThrow(error);
  });
});

const withoutDocker = inject('dockerAnswers') ? noSandbox : 'Docker does not answer';

describe.skipIf(withoutDocker)(withoutDocker ?? 'docker', () => {
  const settings = { provider: 'docker', image: IMAGE, machineClasses: { standard: { cpus: 1.5, memoryMb: 256 } } };
  const inContainer = '[ -f /.dockerenv ] && [ $(id -un) = node ]';
  beforeAll(() => void execFileSync('docker', ['build', '-q', '-t', IMAGE, EXAMPLE]));

  test('a child works in its container, and its work comes back', () => wholeLife(settings, inContainer));

  test('a container is confined, is started if it was left stopped, and is lost when frozen', async () => {
    const { machines, profile, provision } = machinesFor({ ...settings, unreachableSeconds: 3 });
    const address = await provision('a');
    const container = (await dockerEngine(profile)).getContainer(address.name);
    const { machine, run, there } = open(address, profile, { root: address.folder });
    expect((await container.inspect()).HostConfig).toMatchObject({
      NanoCpus: 1.5e9,
      Memory: 256 * 2 ** 20,
      Init: true,
    });
    expect(await there('grep -E "CapBnd|NoNewPrivs" /proc/self/status; ls /sys/class/net; echo "[$VITEST]"')).toMatch(
      /^CapBnd:\s0+\nNoNewPrivs:\s1\nlo\n\[\]$/,
    );
    await run('setsid sleep 60 >/dev/null 2>&1 & sleep 60', { timeoutMs: 300 });
    expect(await there('cat /proc/[0-9]*/comm')).not.toContain('sleep');

    await container.stop({ t: 0 });
    expect((await machines.inspect(address, profile)).state).toBe('unreachable');
    expect(await provision('a')).toEqual(address);
    const started = await machine.start({ command: 'sleep 60' });
    await container.pause();
    await started.ended;
    expect(() => started.collect()).toThrow(MachineLost);
  });

  test('the example for the command provider makes machines that a child can work on', async () => {
    const identityFile = join(scratch(), 'identity');
    const { DOCKER_HOST } = process.env;
    const env = { IMAGE, PUBLIC_KEY: makeKey(identityFile), ...(DOCKER_HOST && { DOCKER_HOST }) };
    await wholeLife({ provider: 'command', command: [join(EXAMPLE, 'machines.sh')], identityFile, env }, inContainer);
  });
});
