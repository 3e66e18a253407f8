// A host made of namespaces: its own network, mounts, processes and name. Its disk is mounted over the folder that holds
// all the disks, so every host has the same paths and none can see another's files.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { apiAt } from '../support/api.ts';
import { BROOD_BIN } from '../support/world.ts';
import { loopback, relay } from './relay.ts';

const GATEWAY_PORT = 7600;
const NAMESPACES = ['--map-root-user', '--net', '--mount', '--uts', '--pid', '--mount-proc', '--fork', '--kill-child'];
const BOOT = 'hostname "$1" && ip link set lo up && mount --bind "$2/$1" "$2" && cd "$2" && shift 2 && exec "$@"';

/** `ports` are the servers of the test that it can reach. With `services` it runs a process for each, and else `brood up`. */
export async function namespaceHost(name, { disks, settings, ports, env, services = undefined }) {
  const disk = join(disks, name);
  for (const folder of ['links', 'home', 'tmp', 'workspace']) await mkdir(join(disk, folder), { recursive: true });
  await writeFile(join(disk, 'brood.json5'), JSON.stringify(settings));
  const gateway = await relay(loopback(0), { path: join(disk, 'links/gateway') });
  const links = await Promise.all(ports.map((port) => relay({ path: join(disk, `links/${port}`) }, loopback(port))));
  const url = `http://127.0.0.1:${gateway.address().port}`;

  const commandOf = (...args) => [BROOD_BIN, ...args, '--data', join(disks, 'data')];
  const commands = services?.map((service) =>
    commandOf('service', service, '--port', service === 'gateway' ? `${GATEWAY_PORT}` : '0'),
  ) ?? [commandOf('up')];
  const plan = JSON.stringify({ links: join(disks, 'links'), ports, gatewayPort: GATEWAY_PORT, commands });
  let kill = async () => {};
  async function boot() {
    const init = [process.execPath, join(import.meta.dirname, 'init.ts'), plan];
    const child = spawn('unshare', [...NAMESPACES, 'sh', '-c', BOOT, 'sh', name, disks, ...init], {
      env: {
        PATH: `${process.env.PATH}:/usr/sbin`,
        HOME: join(disks, 'home'),
        TMPDIR: join(disks, 'tmp'),
        BROOD_LOG_LEVEL: 'warn',
        ...env,
      },
      stdio: ['pipe', 'ignore', 'inherit'],
    });
    const exited = once(child, 'exit');
    kill = async () => void (await (child.kill('SIGKILL') && exited));
    const isReady = expect.poll(async () => (await fetch(`${url}/readyz`)).ok).toBe(true);
    await Promise.race([isReady, exited.then(() => Promise.reject(new Error(`${name} did not start`)))]);
  }
  onTestFinished(async () => {
    await kill();
    for (const server of [gateway, ...links]) server.close();
  });

  return {
    name,
    workspace: join(disk, 'workspace'),
    /** Where the test finds what the host has at a path. */
    onDisk: (path) => path.replace(disks, disk),
    boot,
    /** As a power cut: every process on it dies at once. */
    kill: () => kill(),
    /** Its gateway, with the admin token that another host, or it, has generated. */
    apiWithTokenOf: async (host) => apiAt(url, (await readFile(join(disks, host.name, 'data/token'), 'utf8')).trim()),
  };
}
