// The namespaces that the commands of one sandbox share. Descriptors keep them alive, not a process, so they cost
// nothing while idle and end with this process, however it ends.
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { close, closeSync, openSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { FIRST_PASSED_FD } from './process.ts';

/** Where the sandbox's temporary space is mounted. Every host has this folder, and no command is shown the host's. */
export const TEMP_MOUNT = '/dev/shm';
/** A launch takes milliseconds. This is for one that hangs. */
export const LAUNCH_TIMEOUT_MS = 30_000;

const WHOLE_HOST = ['--unshare-user', '--die-with-parent', '--dev-bind', '/', '/'];

/** nsenter's option for each namespace, and its name in /proc. */
const KINDS = { user: 'user', mount: 'mnt', ipc: 'ipc', net: 'net' };

export interface Programs {
  bwrap: string;
  nsenter: string;
}

export interface NamespaceOptions {
  /** Otherwise the commands get a network of their own, with only localhost. */
  hostNetwork: boolean;
  tempBytes: number;
  /** Bubblewrap's arguments for what must be mounted only once, however many commands run. */
  mounts?: string[];
  overlays?: OverlayMounts;
}

/** Bubblewrap looks for an overlay's folders by path, where it was started. So another bubblewrap prepares them. */
export interface OverlayMounts {
  /** The arguments of the one that prepares. */
  before: string[];
  /** What that one inherits, from FIRST_SOURCE_FD on. */
  descriptors: number[];
  args: string[];
}

export const FIRST_SOURCE_FD = 3;

/**
 * They hold the host's whole file system, so they confine nothing: each command makes its own mount, PID and user
 * namespaces inside them.
 */
export class SharedNamespaces {
  /** The root of their file system, as a path that this process can use. */
  readonly root: string;
  readonly #nsenter: string;
  readonly #namespaces: { option: string; fd: number }[] = [];
  readonly #rootFd: number;

  static async create(programs: Programs, options: NamespaceOptions): Promise<SharedNamespaces> {
    const { hostNetwork, tempBytes, mounts = [], overlays } = options;
    const args = [
      ...[...WHOLE_HOST, '--size', `${tempBytes}`, '--tmpfs', TEMP_MOUNT, ...mounts],
      ...(overlays?.args.length ? [...overlays.before, '--', programs.bwrap, ...WHOLE_HOST, ...overlays.args] : []),
      ...['--unshare-ipc', ...(hostNetwork ? [] : ['--unshare-net'])],
      ...['--', '/bin/sh', '-c', 'echo $$; read -r _'],
    ];
    const child = spawn(programs.bwrap, args, {
      cwd: '/',
      env: {},
      timeout: LAUNCH_TIMEOUT_MS,
      stdio: ['pipe', 'pipe', 'pipe', ...(overlays?.descriptors ?? [])],
    }) as ChildProcessWithoutNullStreams;
    await once(child, 'spawn');
    const errors = text(child.stderr);
    try {
      for await (const pid of createInterface(child.stdout)) {
        return new SharedNamespaces(programs.nsenter, pid, hostNetwork);
      }
      throw new Error((await errors).trim() || 'bubblewrap was stopped');
    } finally {
      child.stdin.destroy();
    }
  }

  private constructor(nsenter: string, pid: string, hostNetwork: boolean) {
    this.#nsenter = nsenter;
    try {
      for (const [option, name] of Object.entries(KINDS)) {
        if (name !== 'net' || !hostNetwork)
          this.#namespaces.push({ option, fd: openSync(`/proc/${pid}/ns/${name}`, 'r') });
      }
      this.#rootFd = openSync(`/proc/${pid}/root`, 'r');
    } catch (error) {
      for (const { fd } of this.#namespaces) closeSync(fd);
      throw error;
    }
    this.root = `/proc/self/fd/${this.#rootFd}`;
  }

  /**
   * What goes before a program to run it in these namespaces, after the shell text `prelude`.
   * Adds to `descriptors` what it must inherit from FIRST_PASSED_FD on. Call it first, as sh can close only 0 to 9.
   */
  enter(descriptors: number[], prelude = ''): string[] {
    const passed = this.#namespaces.map(({ option, fd }) => {
      const number = FIRST_PASSED_FD + descriptors.length;
      descriptors.push(openSync(`/proc/self/fd/${fd}`, 'r'));
      return { option: `--${option}=/proc/self/fd/${number}`, closing: `${number}<&-` };
    });
    const script = `${prelude}\nexec "$@" ${passed.map(({ closing }) => closing).join(' ')}`;
    const options = ['--preserve-credentials', ...passed.map(({ option }) => option)];
    return [this.#nsenter, ...options, '--', '/bin/sh', '-c', script, 'brood'];
  }

  /** Asynchronous, because the last close frees every temporary file. */
  async close(): Promise<void> {
    await Promise.all([this.#rootFd, ...this.#namespaces.map(({ fd }) => fd)].map((fd) => promisify(close)(fd)));
  }
}
