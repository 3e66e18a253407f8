import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import { finished } from 'node:stream/promises';
import {
  type Command,
  checkInput,
  type ListedProcess,
  type Outcome,
  OutputBuffer,
  stopOnTimeoutOrAbort,
} from '@brood/machines';
import type { RemoteConnection } from '../connection/connection.ts';
import type { InteractiveInput, Shell } from '../connection/shell.ts';
import { MachineLost } from '../errors.ts';
import { END_INPUT_LINE, inputLine, killTagged, STOP_LINE, supervised } from './supervisor.ts';

/** The supervisor needs a second. One that takes this long is stuck, and is killed from another shell. */
const STOP_MS = 5000;
/** What a shell reports for SIGKILL, which is all that keeps the supervisor from reporting. */
const KILLED_EXIT_CODE = 137;

export class RemoteProcess implements ListedProcess {
  readonly id: string;
  readonly command: string;
  readonly ended: Promise<Outcome>;
  outcome: Outcome | undefined;
  collected = false;

  readonly #output = new OutputBuffer();
  #shell: Shell | undefined;
  #send: ((line: string) => void) | undefined;
  #stopped: 'killed' | 'timed-out' | undefined;
  #stuck: NodeJS.Timeout | undefined;
  #lost: MachineLost | undefined;
  /** Input goes one piece at a time, so that the supervisor is always free to read a stop. */
  #input = { waiting: '', unacknowledgedBytes: 0, open: false, endPending: false };

  constructor(
    id: string,
    command: Command,
    connection: RemoteConnection,
    { workdir, tag }: { workdir: string; tag: string },
  ) {
    this.id = id;
    this.command = command.command;
    this.#input.open = command.background ?? false;
    const cancelStop = stopOnTimeoutOrAbort(command, (status) => this.#stop(status));
    this.ended = this.#run(command, connection, workdir, tag).then((exitCode) => {
      cancelStop();
      const status = this.#stopped ?? (this.#lost && 'killed');
      const outcome: Outcome = status ? { status } : { status: 'exited', exitCode };
      this.outcome = outcome;
      return outcome;
    });
  }

  /** Throws `MachineLost` if that is how it ended. */
  collect(): { output: string; outcome: Outcome | undefined } {
    this.collected = this.outcome !== undefined;
    if (this.#lost) throw this.#lost;
    return { output: this.#output.take(), outcome: this.outcome };
  }

  write(text: string): void {
    if (this.#lost) throw this.#lost;
    const input = this.#input;
    const open = input.open && !this.#stopped && !this.outcome;
    checkInput(this.id, text, { open, unreadBytes: input.unacknowledgedBytes + Buffer.byteLength(input.waiting) });
    input.waiting += text;
    this.#flush();
  }

  endInput(): void {
    this.#input.endPending ||= this.#input.open;
    this.#input.open = false;
    this.#flush();
  }

  kill(): Promise<Outcome> {
    this.#stop('killed');
    return this.ended;
  }

  async #run(command: Command, connection: RemoteConnection, workdir: string, tag: string): Promise<number> {
    const printed = new PassThrough();
    this.#output.follow(printed);
    const output = (chunk: Buffer) => printed.write(chunk) || once(printed, 'drain');
    const interactive: InteractiveInput = {
      endsShell: command.background ?? false,
      onStart: (send, acknowledgements) => {
        this.#send = send;
        if (command.background) acknowledgements.on('data', () => this.#acknowledged());
        if (this.#stopped) send(STOP_LINE);
        else this.#flush();
      },
    };
    try {
      const { stderr } = await connection.withShell(async (shell) => {
        if (this.#stopped) return { stderr: '' };
        this.#shell = shell;
        // From here on the shell may be another call's.
        return shell.call(supervised(command, workdir, tag), { interactive, output }).finally(() => {
          this.#shell = this.#send = undefined;
          clearTimeout(this.#stuck);
        });
      });
      return Number(/\d+$/.exec(stderr)?.[0] ?? KILLED_EXIT_CODE);
    } catch (error) {
      const failure =
        error instanceof MachineLost ? error : await connection.run(killTagged(tag)).catch((next) => next);
      if (failure instanceof MachineLost) this.#lost = failure;
      else if (!this.#stopped) printed.write(`\n[${(error as Error).message} The command was killed.]`);
      return KILLED_EXIT_CODE;
    } finally {
      await finished(printed.end());
    }
  }

  #acknowledged(): void {
    this.#input.unacknowledgedBytes = 0;
    this.#flush();
  }

  #flush(): void {
    const input = this.#input;
    if (!this.#send || this.#stopped || input.unacknowledgedBytes > 0) return;
    if (input.waiting) this.#send(inputLine(input.waiting));
    if (input.endPending) this.#send(END_INPUT_LINE);
    this.#input = { ...input, waiting: '', unacknowledgedBytes: Buffer.byteLength(input.waiting), endPending: false };
  }

  #stop(status: 'killed' | 'timed-out'): void {
    if (this.#stopped || this.outcome) return;
    this.#stopped = status;
    this.#send?.(STOP_LINE);
    if (this.#shell) this.#stuck = setTimeout(() => this.#shell?.close(), STOP_MS);
  }
}
