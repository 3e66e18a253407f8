import { type ChildProcess, spawn } from 'node:child_process';
import { constants } from 'node:os';
import type { Readable } from 'node:stream';
import type { Command, Outcome } from '../machine.ts';
import { OutputBuffer } from '../output-buffer.ts';
import { checkInput, type ListedProcess, stopOnTimeoutOrAbort } from '../process-table.ts';
import { maskInheritedFds } from './inherited-descriptors.ts';

/** How long a command that has ended, or been told to, gets to hand over its last output. */
const GRACE_MS = 500;

/**
 * Leads a new session and process group, outside any sandbox, and runs its arguments.
 * - Descriptor 3 is a socket to us. When we die, however we die, it closes and the first line kills the group.
 * - The exit code comes back on that socket at once, even if something left behind still holds the output open.
 * - `cat` makes the output a real pipe. Node gives children sockets, on which `> /dev/stderr` fails.
 * - SIGTERM to the group ends the command alone, so its output still drains.
 */
const SUPERVISOR = `
(trap '' TERM; read -r _ <&3; kill -s KILL 0) >/dev/null &
trap : TERM
{ "$@" 3>&-; echo $? >&3; } 2>&1 | (trap '' TERM; exec /bin/cat)`;

/** The number that the first of `descriptors` has in the process. */
export const FIRST_PASSED_FD = 4;

export interface Launch {
  argv: string[];
  cwd: string;
  env: NodeJS.ProcessEnv;
  /** Called once, when nothing of the command is left. Must not throw. */
  afterEnd?(): void;
  /** Awaited after that, before the outcome is known. Resolves to notes for the model, and must not reject. */
  cleanUp?(): Promise<string[]>;
  /** Called once it has started, with its supervisor's id. */
  watch?(pid: number, kill: () => void): Watcher;
  /** What else the model should be told after this output. */
  notesOn?(output: string): string[];
}

export interface Watcher {
  /** Called once, when nothing of the command is left. Must not throw. */
  end(): void;
  /** What the model should be told after this output. */
  takeNotes(output: string, hasFailed: boolean): string[];
}

export class LocalProcess implements ListedProcess {
  readonly id: string;
  readonly command: string;
  readonly ended: Promise<Outcome>;
  outcome: Outcome | undefined;
  collected = false;

  readonly #child: ChildProcess;
  readonly #output = new OutputBuffer();
  readonly #watcher: Watcher | undefined;
  readonly #notesOn: Launch['notesOn'];
  /** The first outcome reported, which wins over later ones. */
  #ending: Outcome | undefined;
  #grace: NodeJS.Timeout | undefined;
  #groupKilled = false;
  #cleanUpNotes: string[] = [];

  constructor(id: string, command: Command, launch: Launch, descriptors: number[]) {
    this.id = id;
    this.command = command.command;
    this.#notesOn = launch.notesOn;
    const child = spawn('/bin/sh', ['-c', SUPERVISOR, 'brood', ...launch.argv], {
      cwd: launch.cwd,
      env: launch.env,
      detached: true,
      stdio: maskInheritedFds([command.background ? 'pipe' : 'ignore', 'pipe', 'ignore', 'pipe', ...descriptors]),
    });
    this.#child = child;
    child.on('error', (error) => {
      this.#output.append(`The command could not start: ${error.message}`);
      this.#ending = { status: 'exited', exitCode: 126 };
    });
    // Out of descriptors, Node makes no streams. It still reports the error, and closes.
    if (child.pid !== undefined) {
      this.#listen();
      this.#watcher = launch.watch?.(child.pid, () => this.#stop('killed'));
    }

    const cancelStop = stopOnTimeoutOrAbort(command, (status) => this.#stop(status));
    this.ended = new Promise((resolve) => {
      child.on('close', async (code, signalName) => {
        cancelStop();
        clearTimeout(this.#grace);
        launch.afterEnd?.();
        this.#watcher?.end();
        // The supervisor sends no exit code when the command signals the whole group, as `kill 0` does.
        const exitCode = signalName ? 128 + constants.signals[signalName] : code || 128 + constants.signals.SIGTERM;
        this.#ending ??= { status: 'exited', exitCode };
        this.#cleanUpNotes = (await launch.cleanUp?.()) ?? [];
        this.outcome = this.#ending;
        resolve(this.outcome);
      });
    });
  }

  collect(): { output: string; outcome: Outcome | undefined } {
    this.collected = this.outcome !== undefined;
    const { outcome } = this;
    const output = this.#output.take();
    const notes = this.#watcher?.takeNotes(output, outcome?.status === 'exited' && outcome.exitCode !== 0) ?? [];
    notes.push(...(this.#notesOn?.(output) ?? []), ...this.#cleanUpNotes.splice(0));
    const lineEnd = notes.length > 0 && output !== '' && !output.endsWith('\n') ? '\n' : '';
    return { output: output + lineEnd + notes.map((note) => `[${note}]\n`).join(''), outcome };
  }

  write(input: string): void {
    const { stdin } = this.#child;
    const open = !this.#ending && Boolean(stdin?.writable);
    checkInput(this.id, input, { open, unreadBytes: stdin?.writableLength ?? 0 });
    stdin?.write(Buffer.from(input));
  }

  endInput(): void {
    this.#child.stdin?.end();
  }

  kill(): Promise<Outcome> {
    this.#stop('killed');
    return this.ended;
  }

  #listen(): void {
    const [input, output, , status] = this.#child.stdio as unknown as [Readable | null, Readable, null, Readable];
    // A broken pipe means that the process has gone, which `close` reports.
    for (const stream of [input, output, status]) stream?.on('error', () => {});
    this.#output.follow(output);
    status.on('data', (line: Buffer) => this.#end({ status: 'exited', exitCode: Number(line.toString()) }));
    this.#child.on('exit', () => this.#signalGroup('SIGKILL'));
  }

  #stop(status: 'killed' | 'timed-out'): void {
    if (this.#ending) return;
    this.#end({ status });
    this.#signalGroup('SIGTERM');
  }

  #end(outcome: Outcome): void {
    this.#ending ??= outcome;
    this.#grace ??= setTimeout(() => this.#signalGroup('SIGKILL'), GRACE_MS);
  }

  #signalGroup(name: 'SIGTERM' | 'SIGKILL'): void {
    // Once the group is gone, its id may be reused.
    if (this.#groupKilled || this.#child.pid === undefined) return;
    this.#groupKilled = name === 'SIGKILL';
    try {
      process.kill(-this.#child.pid, name);
    } catch {
      // The group has already exited.
    }
  }
}
