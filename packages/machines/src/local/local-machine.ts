import { closeSync } from 'node:fs';
import type { Command, FolderEntry, Machine, MachineProcess } from '../machine.ts';
import { ProcessTable } from '../process-table.ts';
import { Reach, type ReachOptions } from './access-policy.ts';
import { findFolder, listFolder, readFile, updateFile, writeFile } from './files.ts';
import { hostLauncher, type Launcher, sandboxLauncher } from './launchers.ts';
import { LocalProcess } from './process.ts';

export interface LocalMachineOptions extends ReachOptions {
  /** With `false`, commands can do whatever this process's user can. File operations are confined either way. */
  sandbox: { network: boolean } | false;
}

/** This host. Making one touches nothing: the work waits for its first use. */
export function localMachine(options: LocalMachineOptions): Machine {
  return new LocalMachine(options);
}

class LocalMachine implements Machine {
  readonly #options: LocalMachineOptions;
  readonly #processes = new ProcessTable();
  #knownReach: Reach | undefined;

  constructor(options: LocalMachineOptions) {
    this.#options = options;
  }

  get #reach(): Reach {
    this.#knownReach ??= new Reach(this.#options);
    return this.#knownReach;
  }

  readFile(path: string): AsyncIterable<Buffer> {
    return readFile(this.#reach, path);
  }

  async writeFile(path: string, content: string | Buffer): Promise<void> {
    await writeFile(this.#reach, path, content);
  }

  async updateFile(path: string, change: (content: Buffer) => Buffer): Promise<void> {
    await updateFile(this.#reach, path, change);
  }

  listFolder(path: string): AsyncIterable<FolderEntry> {
    return listFolder(this.#reach, path);
  }

  async start(command: Command): Promise<MachineProcess> {
    const launcher = await this.#launcher();
    return this.#processes.start(command, (id) => {
      const workdir = findFolder(this.#reach, command.workdir ?? '.');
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

  close(): Promise<MachineProcess[]> {
    return this.#processes.close();
  }

  #launcher(): Promise<Launcher> {
    const { sandbox, readOnly } = this.#options;
    if (sandbox) return sandboxLauncher(this.#reach, sandbox.network);
    if (readOnly) throw new Error('Commands are unavailable: this session is read-only, which needs the sandbox on.');
    return hostLauncher();
  }
}
