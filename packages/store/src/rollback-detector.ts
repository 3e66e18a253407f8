import type { Redis } from 'ioredis';

/** By then every process has found its way back to Redis, and a loss that any of them saw has begun a new epoch. */
const UNSETTLED_MS = 60_000;

/** Finds out when a failover or a restore has undone writes that this process has seen. See rollback.lua. */
export class RollbackDetector {
  /** The last batch, of any process, whose effects this one may have seen. Each of its own batches has that checked. */
  seen = '';
  count = 0;
  readonly #onRollback: () => void;
  #disconnects = 0;
  #settledAt = 0;
  /** After a disconnection `seen` stands still until a batch has checked it, or a newer one would hide its loss. */
  #checkedDisconnects = 0;

  constructor(redis: Redis, onRollback: () => void) {
    this.#onRollback = onRollback;
    redis.on('close', () => this.#disconnects++);
    redis.on('ready', () => {
      this.#settledAt = performance.now() + UNSETTLED_MS;
    });
  }

  /** Whether what another process saw can be trusted without asking Redis. */
  canTrust(head: string): boolean {
    return performance.now() > this.#settledAt && head.startsWith(this.seen.slice(0, this.seen.indexOf(' ') + 1));
  }

  noteRead(head: string | null): void {
    if (head && this.#checkedDisconnects === this.#disconnects) this.seen = head;
  }

  /** Call it as a batch is sent, and what it returns when that batch is answered. */
  noteBatch(): (head: string, rolledBack: boolean) => void {
    const disconnects = this.#disconnects;
    return (head, rolledBack) => {
      this.#checkedDisconnects = rolledBack ? this.#disconnects : disconnects;
      this.noteRead(head);
      if (!rolledBack) return;
      this.count++;
      this.#onRollback();
    };
  }
}
