import { closeSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { checkPath } from '../file-rules.ts';
import type { Command, FolderEntry, Machine, MachineProcess, SearchHit, SearchQuery } from '../machine.ts';
import { ProcessTable } from '../process-table.ts';
import { search } from '../search/search.ts';
import { type AccessOptions, AccessPolicy } from './access-policy.ts';
import { findFileOrFolder, findFolder, listFolder, readFile, updateFile, writeFile } from './files.ts';
import { hostLauncher, type Launcher } from './launchers.ts';
import { type Layers, readLayers } from './layers.ts';
import type { DiskQuota } from './limits/disk-quota.ts';
import { withQuota } from './limits/with-quota.ts';
import { isWithin, resolveSymlinks } from './paths.ts';
import { LocalProcess } from './process.ts';
import { Sandbox, type SandboxOptions } from './sandbox.ts';
import { localSearchRoot } from './search-root.ts';

export interface LocalMachineOptions extends AccessOptions {
  /** With `false`, commands can do whatever this process's user can. File operations are confined either way. */
  sandbox: SandboxOptions | false;
  /** Root is a managed worktree, whose dependencies may be overlays. */
  isWorktree?: boolean;
  /** Bounds what is written. Root must lie in its folder, or be included. */
  quota?: DiskQuota;
}

/** A machine on this host. It does no I/O until its first use. */
export function localMachine(options: LocalMachineOptions): Machine {
  return new LocalMachine(options);
}

class LocalMachine implements Machine {
  readonly #options: LocalMachineOptions;
  readonly #processes = new ProcessTable();
  #cachedPolicy: AccessPolicy | undefined;
  #cachedLayers: Layers | undefined;
  #sandbox: Promise<Sandbox> | undefined;

  constructor(options: LocalMachineOptions) {
    this.#options = options;
  }

  get #policy(): AccessPolicy {
    this.#cachedPolicy ??= new AccessPolicy(this.#options);
    return this.#cachedPolicy;
  }

  get #layers(): Layers | undefined {
    if (this.#options.isWorktree) this.#cachedLayers ??= readLayers(this.#policy.root);
    return this.#cachedLayers;
  }

  async *readFile(path: string): AsyncIterable<Buffer> {
    await this.#mountOverlayAt(path);
    yield* readFile(this.#policy, path);
  }

  async writeFile(path: string, content: string | Buffer): Promise<void> {
    await this.#mountOverlayAt(path);
    await this.#assertRoomFor(Buffer.byteLength(content));
    await writeFile(this.#policy, path, content);
  }

  async updateFile(path: string, change: (content: Buffer) => Buffer, { create = false } = {}): Promise<void> {
    await this.#mountOverlayAt(path);
    await this.#assertRoomFor(0);
    await updateFile(this.#policy, path, change, create);
  }

  async realPath(path: string): Promise<string> {
    checkPath(path);
    return resolveSymlinks(resolve(this.#policy.cwd, path));
  }

  async *listFolder(path: string): AsyncIterable<FolderEntry> {
    await this.#mountOverlayAt(path);
    yield* listFolder(this.#policy, path);
  }

  search(query: SearchQuery): Promise<SearchHit[]> {
    return search(query, async (path) => {
      await this.#mountOverlayAt(path);
      const target = findFileOrFolder(this.#policy, path);
      // Overlays hold dependencies, which git ignores.
      const overlays = (query.includeIgnored && this.#options.sandbox && this.#layers?.dependencies.overlays) || [];
      const mounts = overlays
        .map((overlay) => join(this.#policy.root, overlay.path))
        .filter((mount) => mount !== target.realPath && isWithin(target.realPath, mount));
      if (mounts[0]) await this.#mountOverlayAt(mounts[0]);
      return localSearchRoot(this.#policy, { ...target, mounts }, query.signal);
    });
  }

  async start(command: Command): Promise<MachineProcess> {
    // Before the sandbox is opened, so that a closed machine opens none.
    this.#processes.checkCanStart(command);
    const { quota, sandbox } = this.#options;
    const clock = sandbox ? sandbox.hostAsker?.clock : undefined;
    const [launcher, hasRoom] = await Promise.all([this.#launcher(), quota?.hasRoomFor(0)]);
    return this.#processes.start(command, (id) => {
      const workdir = findFolder(this.#policy, command.workdir ?? '.');
      const descriptors: number[] = [];
      try {
        const unbounded = launcher(command.command, workdir, descriptors);
        const launch = quota ? withQuota(unbounded, quota, hasRoom === true) : unbounded;
        const noteEnd = this.#options.readOnly
          ? undefined
          : this.#policy.secrets?.noteCommand(command.background === true);
        const afterEnd = () => {
          noteEnd?.();
          launch.afterEnd?.();
        };
        return new LocalProcess(
          id,
          { ...command, clock },
          { ...launch, afterEnd, env: { ...launch.env, ...command.env } },
          descriptors,
        );
      } finally {
        for (const fd of descriptors) closeSync(fd);
      }
    });
  }

  backgroundProcesses(): MachineProcess[] {
    return this.#processes.background();
  }

  async close(): Promise<MachineProcess[]> {
    const uncollected = await this.#processes.close();
    const opening = this.#sandbox;
    this.#sandbox = undefined;
    await (await opening?.catch(() => undefined))?.close();
    await this.#cachedPolicy?.secrets?.close();
    return uncollected;
  }

  async #assertRoomFor(bytes: number): Promise<void> {
    const { quota } = this.#options;
    if (quota && !(await quota.hasRoomFor(bytes))) throw new Error(quota.message);
  }

  /** An overlay exists only in the sandbox, so a file operation that leads into one opens the sandbox first. */
  async #mountOverlayAt(path: string): Promise<void> {
    const { sandbox } = this.#options;
    const overlays = sandbox && this.#layers?.dependencies.overlays;
    if (!overlays || overlays.length === 0) return;
    checkPath(path);
    const { root, cwd } = this.#policy;
    const target = resolveSymlinks(resolve(cwd, path));
    if (!overlays.some((overlay) => isWithin(join(root, overlay.path), target))) return;
    this.#processes.checkCanStart({ command: '' });
    await this.#openSandbox(sandbox);
  }

  #openSandbox(options: SandboxOptions): Promise<Sandbox> {
    const worktree = this.#options.isWorktree ? { layers: this.#layers } : undefined;
    this.#sandbox ??= Sandbox.open(this.#policy, options, worktree).catch((error) => {
      // The next command tries again.
      this.#sandbox = undefined;
      throw error;
    });
    return this.#sandbox;
  }

  async #launcher(): Promise<Launcher> {
    const { sandbox, readOnly } = this.#options;
    if (sandbox) return (await this.#openSandbox(sandbox)).nextLauncher();
    if (readOnly) throw new Error('Commands are unavailable: this session is read-only, which needs the sandbox on.');
    return hostLauncher(this.#policy.root, this.#layers?.dependencies);
  }
}
