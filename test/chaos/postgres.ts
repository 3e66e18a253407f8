import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { makeDisk } from './disk.ts';
import { Supervised } from './supervised.ts';

/** PostgreSQL refuses to run as root, which the chaos run is in its namespace. */
const AS_USER = process.getuid() === 0 ? ['unshare', '--map-user=1000', '--map-group=1000'] : [];

/** A server on a disk of its own, which listens on a socket in `folder`. */
export async function startPostgres(folder, env, options) {
  const disk = await makeDisk(join(folder, 'postgres'), options);
  const data = join(disk.path, 'data');
  const [program, ...args] = [
    ...AS_USER,
    'initdb',
    '-D',
    data,
    '-U',
    'brood',
    '-A',
    'trust',
    '-E',
    'UTF8',
    '--no-sync',
  ];
  execFileSync(program, args, { env });
  const server = new Supervised('postgres', {
    command: [...AS_USER, 'postgres', '-D', data, '-h', '', '-k', folder, '-c', 'max_connections=200'],
    env,
    upWhen: /ready to accept connections/,
  });
  return { disk, server, url: `postgres://brood@/postgres?host=${encodeURIComponent(folder)}` };
}
