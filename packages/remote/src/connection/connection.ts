import type { Address, Profile } from '@brood/shared';
import { MachineLost } from '../errors.ts';
import { dockerDialer } from './docker.ts';
import { type Script, sh } from './script.ts';
import type { Call, Shell } from './shell.ts';
import { type Dialer, ShellPool } from './shell-pool.ts';
import { sshDialer } from './ssh.ts';

/** For a script that hangs on a machine that answers, as on a stuck disk. */
const DEFAULT_TIMEOUT_MS = 120_000;
/** Room for the largest file that can be edited, or a folder of a million names. */
const MAX_OUTPUT_BYTES = 64 * 1024 * 1024;
/** No program that our scripts run exits with this. */
const FOLDER_GONE = 97;

/** Shared by all turns in this process, and by all children on one host. */
const pools = new Map<string, ShellPool>();

export interface RunOptions extends Pick<Call, 'input' | 'output'> {
  timeoutMs?: number;
}

/** Runs scripts on a machine. It does no I/O until its first use. */
export class RemoteConnection {
  readonly #route: Address['route'];
  readonly #folder: string | undefined;
  readonly #profile: Profile;

  /** If `folder` is given, a machine without it counts as lost. */
  constructor({ route, folder }: Pick<Address, 'route'> & { folder?: string }, profile: Profile) {
    this.#route = route;
    this.#folder = folder;
    this.#profile = profile;
  }

  /** Returns the script's stdout, unless `output` consumes it. If it fails, its stderr is the error message. */
  async run(script: Script, { input, output, timeoutMs = DEFAULT_TIMEOUT_MS }: RunOptions = {}): Promise<Buffer> {
    const chunks: Buffer[] = [];
    let bytes = 0;
    const collect = (chunk: Buffer) => {
      bytes += chunk.length;
      if (bytes > MAX_OUTPUT_BYTES) throw new Error(`the machine sent more than ${MAX_OUTPUT_BYTES} bytes`);
      chunks.push(chunk);
    };
    const guarded = sh`fail() { printf '%s\n' "$1" >&2; exit 1; }
      ${this.#folder ? sh`[ -d ${this.#folder} ] || exit ${FOLDER_GONE}` : []}
      ${script}`;
    const { exitCode, stderr } = await this.withShell(async (shell) => {
      let timeoutError: Error | undefined;
      const timer = setTimeout(() => {
        timeoutError = new Error(`the machine did not finish within ${timeoutMs / 1000} s`);
        shell.close();
      }, timeoutMs);
      try {
        return await shell.call(guarded, { input, output: output ?? collect });
      } catch (error) {
        throw timeoutError ?? error;
      } finally {
        clearTimeout(timer);
      }
    });
    if (exitCode === FOLDER_GONE) throw new MachineLost(`its folder, ${this.#folder}, is gone`);
    if (exitCode !== 0) throw new Error(stderr || `a script on the machine exited with ${exitCode}`);
    return Buffer.concat(chunks);
  }

  async withShell<T>(job: (shell: Shell) => Promise<T>): Promise<T> {
    const { key, dial } = this.#dialer();
    let pool = pools.get(key);
    if (!pool) {
      pool = new ShellPool(dial(), this.#profile.unreachableSeconds * 1000);
      pool.ended.addEventListener('abort', () => pools.delete(key));
      pools.set(key, pool);
    }
    return pool.use(job);
  }

  #dialer(): { key: string; dial(): Dialer } {
    const route = this.#route;
    const profile = this.#profile;
    const key = (...parts: unknown[]) => JSON.stringify([...parts, profile.unreachableSeconds]);
    if (route.via === 'docker' && profile.provider === 'docker') {
      return { key: key(route.container, profile.socketPath), dial: () => dockerDialer(route.container, profile) };
    }
    if (route.via === 'ssh' && profile.provider !== 'docker') {
      const { host, port, user, hostKey } = route;
      return { key: key(host, port, user, hostKey, profile.identityFile), dial: () => sshDialer(route, profile) };
    }
    throw new MachineLost(`it is reached through ${route.via}, and its profile's provider is now ${profile.provider}`);
  }
}
