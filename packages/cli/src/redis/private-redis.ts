// The redis-server that Brood runs on its data folder when it is given no other.
//
// Two kernel locks keep it right through any crash or race:
//   server.lock  is held by the server itself, so there is never a second one on the same files;
//   users.lock   is shared by the processes that use it, and only the last to leave stops it.
import { type ChildProcess, spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { mkdir, readFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { writeFileAtomically } from '@brood/service/data-folder';
import { tryLock, waitForLock } from '../file-lock.ts';
import { isFree } from '../free-port.ts';
import { installedRedisProblem } from './installed-redis.ts';
import { type Passwords, readOrCreatePasswords, redisSettings, redisUrl } from './settings.ts';

const HOST = '127.0.0.1';
/** Below the ports that systems hand to outgoing connections, one of which could take ours between two starts. */
const PORT_RANGE = [10_000, 20_000] as const;
const PORT_ATTEMPTS = 50;
/** Enough to replay an append-only file of several gigabytes. */
const START_TIMEOUT_MS = 300_000;
const STOP_TIMEOUT_MS = 30_000;
const ANSWER_TIMEOUT_MS = 2000;
const POLL_MS = 10;

export class PrivateRedis {
  readonly #dir: string;
  readonly #passwords: Passwords;
  readonly #usersLock: number;
  #port = 0;

  /** Joins the folder's server, starting it if none is running. */
  static async join(dataDir: string): Promise<PrivateRedis> {
    const dir = join(dataDir, 'redis');
    await mkdir(dir, { recursive: true, mode: 0o700 });
    const passwords = await readOrCreatePasswords(dir);
    const redis = new PrivateRedis(
      dir,
      passwords,
      await waitForLock(join(dir, 'users.lock'), 'shared', STOP_TIMEOUT_MS),
    );
    try {
      await redis.ensureRunning();
    } catch (error) {
      closeSync(redis.#usersLock);
      throw error;
    }
    return redis;
  }

  private constructor(dir: string, passwords: Passwords, usersLock: number) {
    this.#dir = dir;
    this.#passwords = passwords;
    this.#usersLock = usersLock;
  }

  url(user: keyof Passwords): string {
    return redisUrl(user, this.#passwords, `${HOST}:${this.#port}`);
  }

  /** Resolves when a server answers, whoever started it. */
  async ensureRunning(): Promise<void> {
    let ours: ChildProcess | undefined;
    for (const deadline = Date.now() + START_TIMEOUT_MS; Date.now() < deadline; await sleep(POLL_MS)) {
      ours ??= await this.#launchIfNotRunning();
      if (ours && (ours.exitCode !== null || ours.signalCode !== null)) throw await this.#failure('stopped');
      const port = await this.#recordedPort();
      const answer = port ? await this.#sendCommand(port, 'PING') : '';
      if (answer.startsWith('-WRONGPASS')) throw await this.#failure(`refuses the password in ${this.#dir}`);
      if (port && answer.includes('+PONG')) {
        this.#port ||= port;
        return;
      }
    }
    throw await this.#failure('does not answer');
  }

  /** Stops the server unless another process still uses it. Call it once. */
  async leave(): Promise<void> {
    closeSync(this.#usersLock);
    const alone = await tryLock(this.#file('users.lock'), 'exclusive');
    if (alone === undefined) return;
    try {
      await this.#sendCommand(this.#port, 'SHUTDOWN');
      closeSync(await waitForLock(this.#file('server.lock'), 'exclusive', STOP_TIMEOUT_MS));
    } finally {
      closeSync(alone);
    }
  }

  async #launchIfNotRunning(): Promise<ChildProcess | undefined> {
    const lock = await tryLock(this.#file('server.lock'), 'exclusive');
    if (lock === undefined) return undefined;
    const log = openSync(this.#file('redis.log'), 'w', 0o600);
    try {
      const problem = await installedRedisProblem();
      if (problem) throw new Error(problem);
      // Once we are connected the port cannot change, since our clients would not follow.
      const port = this.#port || (await freePort(await this.#recordedPort()));
      await Promise.all([
        writeFileAtomically(this.#file('port'), `${port}\n`),
        writeFileAtomically(this.#file('redis.conf'), redisSettings(this.#passwords)),
      ]);
      // Detached, so that Ctrl-C does not reach it while the services still drain into it.
      const server = spawn('redis-server', ['./redis.conf', '--bind', HOST, '--port', String(port)], {
        cwd: this.#dir,
        env: { PATH: process.env.PATH },
        detached: true,
        stdio: ['ignore', log, log, lock],
      });
      server.unref();
      await once(server, 'spawn');
      return server;
    } finally {
      closeSync(lock);
      closeSync(log);
    }
  }

  /** Redis's replies to AUTH and one command, or nothing if it is not there. */
  #sendCommand(port: number, command: string): Promise<string> {
    const socket = connect({ host: HOST, port, signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS) });
    socket.write(`AUTH ${JSON.stringify(this.#passwords.default)}\r\n${command}\r\nQUIT\r\n`);
    return text(socket).catch(() => '');
  }

  async #recordedPort(): Promise<number | undefined> {
    return Number(await readFile(this.#file('port'), 'utf8').catch(() => '')) || undefined;
  }

  async #failure(what: string): Promise<Error> {
    const log = this.#file('redis.log');
    const lastLine = (await readFile(log, 'utf8')).trim().split('\n').at(-1);
    return new Error(`the private Redis ${what}; ${log} ends: ${lastLine}`);
  }

  #file(name: string): string {
    return join(this.#dir, name);
  }
}

async function freePort(preferred: number | undefined): Promise<number> {
  for (let attempt = 0; attempt < PORT_ATTEMPTS; attempt++) {
    const port = attempt === 0 && preferred ? preferred : randomInt(...PORT_RANGE);
    if (await isFree(port)) return port;
  }
  throw new Error(`found no free port for Redis from ${PORT_RANGE.join(' to ')}`);
}
