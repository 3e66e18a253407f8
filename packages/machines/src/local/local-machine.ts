import { closeSync } from 'node:fs';
import type { Command, FolderEntry, Machine, MachineProcess } from '../machine.ts';
import { ProcessTable } from '../process-table.ts';
import { type AccessOptions, AccessPolicy } from './access-policy.ts';
import { findFolder, listFolder, readFile, updateFile, writeFile } from './files.ts';
import { hostLauncher, type Launcher } from './launchers.ts';
import { LocalProcess } from './process.ts';
import { Sandbox, type SandboxOptions } from './sandbox.ts';

export interface LocalMachineOptions extends AccessOptions {
  /** With `false`, commands can do whatever this process's user can. File operations are confined either way. */
  sandbox: SandboxOptions | false;
}

/** A machine on this host. It does no I/O until its first use. */
export function localMachine(options: LocalMachineOptions): Machine {
  return new LocalMachine(options);
}

class LocalMachine implements Machine {
  readonly #options: LocalMachineOptions;
  readonly #processes = new ProcessTable();
  #cachedPolicy: AccessPolicy | undefined;
  #sandbox: Promise<Sandbox> | undefined;

  constructor(options: LocalMachineOptions) {
    this.#options = options;
  }

  get #policy(): AccessPolicy {
    this.#cachedPolicy ??= new AccessPolicy(this.#options);
    return this.#cachedPolicy;
  }

  readFile(path: string): AsyncIterable<Buffer> {
    return readFile(this.#policy, path);
  }

  async writeFile(path: string, content: string | Buffer): Promise<void> {
    await writeFile(this.#policy, path, content);
  }

  async updateFile(path: string, change: (content: Buffer) => Buffer): Promise<void> {
    await updateFile(this.#policy, path, change);
  }

  listFolder(path: string): AsyncIterable<FolderEntry> {
    return listFolder(this.#policy, path);
  }

  async start(command: Command): Promise<MachineProcess> {
    // Before the sandbox is opened, so that a closed machine opens none.
    this.#processes.checkCanStart(command);
    const launcher = await this.#launcher();
    return this.#processes.start(command, (id) => {
      const workdir = findFolder(this.#policy, command.workdir ?? '.');
      const descriptors: number[] = [];
      try {
        const launch = launcher(command.command, workdir, descriptors);
        return new LocalProcess(id, command, { ...launch, env: { ...launch.env, ...command.env } }, descriptors);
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
    return uncollected;
  }

  async #launcher(): Promise<Launcher> {
    const { sandbox, readOnly } = this.#options;
    if (sandbox) {
      this.#sandbox ??= Sandbox.open(this.#policy, sandbox).catch((error) => {
        // The next command tries again.
        this.#sandbox = undefined;
        throw error;
      });
      return (await this.#sandbox).launcher;
    }
    if (readOnly) throw new Error('Commands are unavailable: this session is read-only, which needs the sandbox on.');
    return hostLauncher();
  }
}
