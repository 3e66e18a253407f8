// Tracks a machine's processes and enforces their limits, for every kind of machine.
import { randomBytes } from 'node:crypto';
import { MAX_TIMER_MS, WaitClock } from '@brood/shared';
import type { Command, MachineProcess } from './machine.ts';

/** Enough for a few servers and watchers. One that has ended holds its output until collected, so it counts. */
const MAX_BACKGROUND_PROCESSES = 16;
/** More than a model asks for in one reply. */
const MAX_RUNNING_PROCESSES = 64;
/** A command is one argument to the shell, and Linux allows an argument 128 KiB. */
const MAX_COMMAND_BYTES = 120_000;
/** Input that a process has not read waits in our memory. */
const MAX_UNREAD_INPUT_BYTES = 1024 * 1024;

export interface ListedProcess extends MachineProcess {
  /** Whether `collect` has returned the outcome. */
  readonly collected: boolean;
}

const isUncollected = ({ collected }: ListedProcess): boolean => !collected;

export class ProcessTable {
  readonly #running = new Set<ListedProcess>();
  #foreground: ListedProcess[] = [];
  #background: ListedProcess[] = [];
  #closed = false;

  /** `launch` is synchronous, so no process slips past `close` or a limit. */
  start(command: Command, launch: (id: string) => ListedProcess): MachineProcess {
    this.checkCanStart(command);
    // Random, so that an id which a model remembers from an earlier turn never names another process.
    const started = launch(`p${randomBytes(3).toString('hex')}`);
    this.#running.add(started);
    void started.ended.then(() => this.#running.delete(started));
    if (command.background) this.#background = [...this.background(), started];
    else this.#foreground = [...this.#foreground.filter(isUncollected), started];
    return started;
  }

  background(): ListedProcess[] {
    return this.#background.filter(isUncollected);
  }

  async close(): Promise<MachineProcess[]> {
    this.#closed = true;
    const listed = [...this.#background.splice(0), ...this.#foreground.splice(0)];
    await Promise.all([...this.#running].map((each) => each.kill()));
    return listed.filter(isUncollected);
  }

  /** Throws if the command could not be started now. */
  checkCanStart({ command, background, timeoutMs = 0, signal }: Command): void {
    signal?.throwIfAborted();
    if (this.#closed)
      throw new Error(
        'The command was not started, as this turn’s commands were being stopped. It is safe to run it again.',
      );
    if (command.includes('\0')) throw new Error('A command cannot hold a NUL character.');
    if (Buffer.byteLength(command) > MAX_COMMAND_BYTES) {
      throw new Error(`A command may have at most ${MAX_COMMAND_BYTES} bytes. Write a script to a file and run that.`);
    }
    if (timeoutMs > MAX_TIMER_MS) throw new Error('A time limit may be at most 24 days.');
    if (this.#running.size >= MAX_RUNNING_PROCESSES) {
      throw new Error(`${MAX_RUNNING_PROCESSES} commands are running, which is the limit. Wait for one to end.`);
    }
    if (background && this.background().length >= MAX_BACKGROUND_PROCESSES) {
      throw new Error(
        `There are ${MAX_BACKGROUND_PROCESSES} background processes, which is the limit. Kill one, or poll one that has ended.`,
      );
    }
  }
}

/** Calls `stop` at a command's time limit, or when its signal is aborted. Returns a function that cancels this. */
export function stopOnTimeoutOrAbort(
  { timeoutMs, clock = new WaitClock(), signal }: Command,
  stop: (status: 'killed' | 'timed-out') => void,
) {
  const cancelTimer = timeoutMs === undefined ? undefined : clock.after(timeoutMs, () => stop('timed-out'));
  // A signal of our own, as Node warns of a leak when many commands listen to one.
  const aborts = signal && AbortSignal.any([signal]);
  const onAbort = () => stop('killed');
  aborts?.addEventListener('abort', onAbort);
  return () => {
    cancelTimer?.();
    aborts?.removeEventListener('abort', onAbort);
  };
}

/** Throws unless a process can be given this input. */
export function checkInput(id: string, input: string, { open, unreadBytes }: { open: boolean; unreadBytes: number }) {
  if (!open) throw new Error(`Process ${id} has ended, or its input is closed.`);
  if (unreadBytes + Buffer.byteLength(input) > MAX_UNREAD_INPUT_BYTES) {
    throw new Error(`Process ${id} would have over ${MAX_UNREAD_INPUT_BYTES} bytes of unread input. Use a file.`);
  }
}
