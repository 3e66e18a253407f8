import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs } from '@brood/shared/backoff';

/** A restart of Brood takes about as long as the longest delay. */
const RETRY = { minDelayMs: 50, maxDelayMs: 1000 };

/** A run of failures in a row, which is waited out for a limited time. */
export class Outage {
  readonly #limitMs: number;
  #since: number | undefined;
  #failures = 0;

  constructor(limitMs: number) {
    this.#limitMs = limitMs;
  }

  /** Waits until the next try is due, or throws the error if time is up. */
  async endure(error: Error, signal: AbortSignal): Promise<void> {
    this.#since ??= performance.now();
    if (performance.now() - this.#since >= this.#limitMs) throw error;
    await pause(backoffMs(this.#failures++, RETRY), signal);
  }

  end(): void {
    this.#since = undefined;
    this.#failures = 0;
  }
}

/** Rejects with the signal's own reason, as `fetch` does. */
export async function pause(ms: number, signal: AbortSignal): Promise<void> {
  await sleep(ms, undefined, { signal }).catch(() => signal.throwIfAborted());
}

export const either = (always: AbortSignal, perhaps: AbortSignal | undefined): AbortSignal =>
  AbortSignal.any(perhaps ? [always, perhaps] : [always]);
