import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chown, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { signalWithChildren } from './process-tree.ts';
import { freePort } from './redis.ts';

/** PostgreSQL refuses to run as root. */
const NOBODY = 65534;

/** An empty server of the caller's own, from the `initdb` and `postgres` on the PATH. */
export async function startPostgres() {
  const dir = await mkdtemp(join(tmpdir(), 'brood-postgres-'));
  const user = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY, cwd: dir } : {};
  if (user.uid) await chown(dir, NOBODY, NOBODY);
  await promisify(execFile)('initdb', ['-D', dir, '-U', 'brood', '-A', 'trust', '-E', 'UTF8', '--no-sync'], user);
  const port = await freePort();
  let server: ChildProcess;

  function launch() {
    const args = ['-D', dir, '-p', `${port}`, '-h', '127.0.0.1', '-k', '', '-c', 'lc_messages=C'];
    server = spawn('postgres', args, { ...user, stdio: ['ignore', 'ignore', 'pipe'] });
    return new Promise<void>((ready, failed) => {
      let output = '';
      server.stderr.on('data', (chunk) => {
        output = (output + chunk).slice(-4000);
        if (output.includes('ready to accept connections')) ready();
      });
      server.on('error', failed).on('close', () => failed(new Error(`postgres stopped:\n${output}`)));
    });
  }
  const signal = (name: NodeJS.Signals) => signalWithChildren(server, name);
  /** As a crash: nothing is flushed, and the next start replays the log. */
  async function kill() {
    if (server.exitCode !== null || server.signalCode !== null) return;
    await signal('SIGCONT');
    server.kill('SIGQUIT');
    await once(server, 'exit');
  }
  const killAtExit = () => server.kill('SIGQUIT');
  process.once('exit', killAtExit);
  await launch();

  return {
    url: `postgres://brood:pg-secret-word@127.0.0.1:${port}/postgres`,
    kill,
    freeze: () => signal('SIGSTOP'),
    thaw: () => signal('SIGCONT'),
    restart: () => kill().then(launch),
    async stop() {
      process.off('exit', killAtExit);
      await kill();
      await rm(dir, { recursive: true, force: true });
    },
  };
}
