// Servers set up as operators do it. They are whichever `redis-server` is first on the PATH.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Redis } from 'ioredis';
import { expect, onTestFinished } from 'vitest';
import { checkRedis } from '../../packages/cli/src/doctor/redis.ts';
import { freePort } from '../support/redis.ts';

const run = promisify(execFile);

async function temporaryFolder() {
  const folder = await mkdtemp(join(tmpdir(), 'brood-redis-'));
  onTestFinished(() => rm(folder, { recursive: true, force: true }));
  return folder;
}

/** The first code block under a heading of the docs, so that what they say is what is tested. */
async function documented(page, heading) {
  const text = await readFile(join(import.meta.dirname, '../../docs', page), 'utf8');
  return /```\w*\n(.*?)```/s.exec(text.split(`# ${heading}\n`)[1])[1];
}

/** A line of redis.conf for the user `brood`, whose password is `p@ss/word`. */
export const broodUser = async () =>
  (await documented('redis.md', "Brood's user")).replace('PASSWORD', 'p@ss/word').replace(/\s+/g, ' ');
export const BROOD_LOGIN = `brood:${encodeURIComponent('p@ss/word')}`;

/** A private authority, and a certificate of its for 127.0.0.1 that serves both servers and clients. */
export async function certificates() {
  const cwd = await temporaryFolder();
  const make = (name, ...more) =>
    run(
      'openssl',
      `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=${name} -keyout ${name}.key -out ${name}.crt`
        .split(' ')
        .concat(more),
      { cwd },
    );
  await make('ca');
  await make('leaf', '-CA', 'ca.crt', '-CAkey', 'ca.key', '-addext', 'subjectAltName=IP:127.0.0.1');
  const [ca, cert, key] = ['ca.crt', 'leaf.crt', 'leaf.key'].map((name) => join(cwd, name));
  return {
    settings: [`tls-ca-cert-file ${ca}`, `tls-cert-file ${cert}`, `tls-key-file ${key}`],
    query: `ssl_ca_certs=${ca}&ssl_certfile=${cert}&ssl_keyfile=${key}`,
    options: { ca: await readFile(ca), cert: await readFile(cert), key: await readFile(key) },
  };
}

/** A server with these lines of redis.conf, and `admin`, a connection to it. */
export async function startServer(settings = [], { tls = undefined, sentinel = false } = {}) {
  const [dir, port] = await Promise.all([temporaryFolder(), freePort()]);
  const listening = tls
    ? ['port 0', `tls-port ${port}`, 'tls-replication yes', 'tls-cluster yes', ...tls.settings]
    : [`port ${port}`];
  const durable = sentinel ? [] : ['appendonly yes', 'appendfsync always', 'save ""', 'repl-diskless-sync-delay 0'];
  await writeFile(join(dir, 'redis.conf'), ['bind 127.0.0.1', ...listening, ...durable, ...settings, ''].join('\n'));
  const child = spawn('redis-server', [join(dir, 'redis.conf'), ...(sentinel ? ['--sentinel'] : [])], {
    cwd: dir,
    stdio: 'ignore',
  });
  const exited = once(child, 'exit');
  const kill = () => child.kill('SIGKILL') && exited;
  const options = { host: '127.0.0.1', port, tls: tls?.options, retryStrategy: () => 20, maxRetriesPerRequest: null };
  const admin = new Redis({ ...options, protocol: 2 }).on('error', () => {});
  onTestFinished(async () => {
    admin.disconnect();
    await kill();
  });
  await Promise.race([admin.ping(), exited.then(() => Promise.reject(new Error('redis-server stopped')))]);
  return { port, address: `127.0.0.1:${port}`, url: `redis://127.0.0.1:${port}`, admin, child, kill };
}

export const says = (server, text) => expect.poll(() => server.admin.info('replication')).toContain(text);

/** What `brood doctor` finds about this Redis. */
export const doctor = async (redis) => checkRedis({ redis, data: await temporaryFolder() });
