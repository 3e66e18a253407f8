import type { Pending } from '@brood/shared';
import type { Redis } from 'ioredis';
import type { Logger } from 'pino';
import type { AgendaName } from './keys.ts';
import type { RollbackDetector } from './rollback-detector.ts';
import { loadScript, type Script } from './script.ts';

export type Guard =
  [test: 'is', expected: string, ...command: string[]] | [test: 'max', most: number, ...command: string[]];
export type Write = [name: string, ...args: unknown[]];

/** `failed` counts the guards from 1. */
export type WriteOutcome<Value> = { failed: number } | { failed?: undefined; value: Value };

interface BatchReply {
  head: string;
  rolledBack: boolean;
  departures: number;
  toNotify: Partial<Record<AgendaName, true>>;
  outcomes: (WriteOutcome<never> & { error?: string })[];
}

/** Keeps one batch to some tens of milliseconds of Redis's time. */
const MAX_BATCH_CHARS = 2_000_000;
const MAX_IDLE_WAIT_MS = 3;

/**
 * Group commit. A process has one batch of commits in flight, and those that come meanwhile form the next, so
 * concurrent turns share round trips and disk syncs. It is also what makes a batch safe to send twice.
 */
export class Writer {
  /** How many records had left Redis by the last batch. */
  departures = 0;
  readonly #script: Script;
  readonly #processId: string;
  readonly #rollbacks: RollbackDetector;
  readonly #onReady: (agenda: AgendaName) => void;
  readonly #waiting: (Pending<WriteOutcome<never>> & { json: string; isGuarded: boolean })[] = [];
  #batches = 0;
  #busy = false;
  #idleTimer: NodeJS.Timeout | undefined;

  /** `onReady` is told of each agenda that a batch has taken from empty to not. */
  constructor(
    redis: Redis,
    log: Logger,
    processId: string,
    rollbacks: RollbackDetector,
    onReady: (agenda: AgendaName) => void,
  ) {
    this.#script = loadScript(redis, log, [
      'prelude',
      'rollback',
      'agenda',
      'mail',
      'moves',
      'usage',
      'providers',
      'folders',
      'fleet',
      'batch',
    ]);
    this.#processId = processId;
    this.#rollbacks = rollbacks;
    this.#onReady = onReady;
  }

  /** Applies all the writes if all the guards hold. The value is the last write's reply. */
  commit<Value>(guards: Guard[], writes: Write[]): Promise<WriteOutcome<Value>> {
    const outcome = this.#enqueue<Value>(guards, writes);
    this.#sendSoon();
    return outcome;
  }

  /** For a write that nothing waits for. A disk sync of its own would hold up the reads that follow it. */
  writeWithNextBatch(write: Write): Promise<unknown> {
    this.#idleTimer ??= setTimeout(() => {
      this.#idleTimer = undefined;
      this.#sendSoon();
    }, MAX_IDLE_WAIT_MS);
    return this.#enqueue([], [write]);
  }

  #enqueue<Value>(guards: Guard[], writes: Write[]): Promise<WriteOutcome<Value>> {
    const json = JSON.stringify([guards, writes]);
    return new Promise((resolve, reject) => {
      this.#waiting.push({ json, isGuarded: guards.length > 0, resolve, reject });
    });
  }

  async write<Value = unknown>(...writes: Write[]): Promise<Value> {
    return ((await this.commit<Value>([], writes)) as { value: Value }).value;
  }

  #sendSoon(): void {
    if (this.#busy || this.#waiting.length === 0) return;
    this.#busy = true;
    setImmediate(() => this.#send());
  }

  /** They were decided on what Redis has taken back, and a version that has been reached again would not show it. */
  #refuseWaiting(): void {
    for (const commit of this.#waiting.splice(0)) {
      if (commit.isGuarded) commit.resolve({ failed: 1 });
      else this.#waiting.push(commit);
    }
  }

  async #send(): Promise<void> {
    let chars = 0;
    const overflow = this.#waiting.findIndex(({ json }, index) => {
      chars += json.length;
      return index > 0 && chars > MAX_BATCH_CHARS;
    });
    const batch = this.#waiting.splice(0, overflow < 0 ? this.#waiting.length : overflow);
    try {
      const noteReply = this.#rollbacks.noteBatch();
      const commits = batch.map(({ json }) => json);
      const reply = await this.#script([this.#processId, ++this.#batches, this.#rollbacks.seen, ...commits]);
      const { head, rolledBack, departures, toNotify, outcomes }: BatchReply = JSON.parse(reply as string);
      this.departures = departures;
      if (rolledBack) this.#refuseWaiting();
      noteReply(head, rolledBack);
      for (const agenda of Object.keys(toNotify)) this.#onReady(agenda as AgendaName);
      for (const [index, outcome] of outcomes.entries()) {
        if (outcome.error) batch[index]?.reject(new Error(`a commit failed in Redis: ${outcome.error}`));
        else batch[index]?.resolve(outcome);
      }
    } catch (error) {
      for (const { reject } of batch) reject(error);
    }
    this.#busy = this.#waiting.length > 0;
    // Before those who have just been answered run, since that may take a while.
    if (this.#busy) void this.#send();
  }
}
