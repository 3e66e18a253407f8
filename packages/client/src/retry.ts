import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs } from '@brood/shared/backoff';

/** A restart of Brood takes about as long as the longest delay. */
const RETRY = { minDelayMs: 50, maxDelayMs: 1000 };

/** Retries consecutive failures with backoff, for a limited time. */
export class RetryWindow {
  readonly #limitMs: number;
  #since: number | undefined;
  #failures = 0;

  constructor(limitMs: number) {
    this.#limitMs = limitMs;
  }

  /** Waits until the next try is due, or throws the error if time is up. */
  async backOff(error: Error, signal: AbortSignal): Promise<void> {
    this.#since ??= performance.now();
    if (performance.now() - this.#since >= this.#limitMs) throw error;
    await pause(backoffMs(this.#failures++, RETRY), signal);
  }

  reset(): void {
    this.#since = undefined;
    this.#failures = 0;
  }
}

/** Rejects with the signal's own reason, as `fetch` does. */
export async function pause(ms: number, signal: AbortSignal): Promise<void> {
  await sleep(ms, undefined, { signal }).catch(() => signal.throwIfAborted());
}

export const anySignal = (required: AbortSignal, optional: AbortSignal | undefined): AbortSignal =>
  AbortSignal.any(optional ? [required, optional] : [required]);
