import { setMaxListeners } from 'node:events';
import { MachineLost, ShellDisconnected } from '../errors.ts';
import { sh } from './script.ts';
import { type Channel, Shell } from './shell.ts';

/** Outlasts a model's slowest reply, and most pauses between turns. */
const IDLE_MS = 10 * 60_000;
/** As many calls as a model usually makes at once. */
const MAX_IDLE_SHELLS = 8;
/** A silent machine is pinged at each check, and counts as lost at the last. */
const CHECKS_BEFORE_LOST = 4;

/** Starts an `sh` on one machine. Nothing that it opens keeps our process alive, or outlasts `ended`. */
export type Dialer = (ended: AbortSignal) => Promise<Channel>;

/** This process's shells on one machine, with a health check so that no call hangs on a silent machine. */
export class ShellPool {
  readonly #dial: Dialer;
  readonly #unreachableMs: number;
  readonly #ending = new AbortController();
  readonly #shells = new Set<Shell>();
  #idle: Shell[] = [];
  #calls = 0;
  #silentChecks = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(dial: Dialer, unreachableMs: number) {
    this.#dial = dial;
    this.#unreachableMs = unreachableMs;
    setMaxListeners(0, this.ended);
  }

  /** Aborted when the machine has gone silent, or has not been used for a while. The pool is then of no more use. */
  get ended(): AbortSignal {
    return this.#ending.signal;
  }

  /** Throws `ShellDisconnected` only if the machine still answers. */
  async use<T>(job: (shell: Shell) => Promise<T>): Promise<T> {
    if (this.#calls++ === 0) this.#startHealthChecks();
    try {
      return await this.#withShell(job);
    } catch (error) {
      if (error instanceof ShellDisconnected) await this.#confirmAlive();
      throw error;
    } finally {
      if (--this.#calls === 0) {
        clearTimeout(this.#timer);
        if (!this.ended.aborted) this.#timer = setTimeout(() => this.end('it was idle'), IDLE_MS).unref();
      }
    }
  }

  end(reason: string): void {
    this.#ending.abort(new MachineLost(reason));
    clearTimeout(this.#timer);
    for (const shell of this.#shells) shell.close();
  }

  async #withShell<T>(job: (shell: Shell) => Promise<T>): Promise<T> {
    this.#idle = this.#idle.filter((shell) => !shell.closed);
    const shell = this.#idle.pop() ?? (await this.#open());
    try {
      const result = await job(shell);
      if (this.#idle.length < MAX_IDLE_SHELLS) this.#idle.push(shell);
      else shell.close();
      return result;
    } catch (error) {
      shell.close();
      throw error;
    }
  }

  async #open(): Promise<Shell> {
    this.ended.throwIfAborted();
    const channel = await this.#dial(this.ended).catch((cause: Error) => {
      this.ended.throwIfAborted();
      throw new MachineLost(cause.message, cause);
    });
    const shell = new Shell(channel, () => {
      this.#silentChecks = 0;
    });
    this.#shells.add(shell);
    channel.output.once('close', () => this.#shells.delete(shell));
    if (this.ended.aborted) shell.close();
    return shell;
  }

  #ping(): Promise<unknown> {
    return this.#withShell((shell) => shell.call(sh`:`, {}));
  }

  async #confirmAlive(): Promise<void> {
    // Whatever ended one shell may have ended the idle ones, unnoticed as yet.
    for (const shell of this.#idle) shell.close();
    await this.#ping().catch((error) => {
      this.ended.throwIfAborted();
      throw error instanceof ShellDisconnected ? new MachineLost('its shell ends as soon as it starts') : error;
    });
  }

  /** Counts checks rather than time, so that a pause of this process is not blamed on the machine. */
  #startHealthChecks(): void {
    clearTimeout(this.#timer);
    this.#silentChecks = 0;
    this.#timer = setInterval(() => {
      if (++this.#silentChecks < CHECKS_BEFORE_LOST) this.#ping().catch(() => {});
      else this.end(`it has not answered for ${this.#unreachableMs / 1000} s`);
    }, this.#unreachableMs / CHECKS_BEFORE_LOST);
  }
}
