import { setTimeout as sleep } from 'node:timers/promises';
import { Contention, LIMITS, Semaphore, sizeOf } from '@brood/shared';
import type { Request } from 'express';

/** This much of any body is read without waiting, so an ordinary request never waits for a large one. */
const SMALL_BODY_BYTES = 64 * 1024;

/** A principal's pace for large bodies, while others are being served too. Each megabyte stalls a process for a moment. */
const SHARED_BYTES_PER_MS = 4000;

/** Bounds the bytes of the large bodies that are being read or acted on. The others wait in their senders' sockets. */
export class LargeBodyLimit {
  readonly #maxBytes: number;
  readonly #all: Semaphore;
  /** Each principal may have half, so that its backlog does not block everyone else's. */
  readonly #byPrincipal = new Map<string, Semaphore>();
  readonly #contention = new Contention();
  /** When each principal's next large body may be read. */
  readonly #nextAt = new Map<string, number>();

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
    this.#all = new Semaphore(maxBytes);
  }

  /** Runs `handle`, which must begin to read the body at once, and pauses a large body until there is room for it. */
  async run(request: Request, principalId: string, handle: () => Promise<void>): Promise<void> {
    if (request.method !== 'GET') this.#contention.note(principalId);
    // A few compressed bytes can hold the largest body.
    const isCompressed = Boolean(request.get('content-encoding'));
    const bytes = isCompressed ? undefined : Number(request.get('content-length')) || undefined;
    let permit = isCompressed ? this.#acquire(principalId, bytes) : undefined;
    let received = 0;
    const count = ({ length }: Buffer) => {
      received += length;
      if (permit || received <= SMALL_BODY_BYTES) return;
      request.pause();
      permit = this.#acquire(principalId, bytes).finally(() => request.resume());
    };
    if (permit) await permit;
    else request.on('data', count);
    await handle().finally(() => {
      request.off('data', count);
      if (permit && bytes === undefined) this.#book(principalId, sizeOf(request.body));
      void permit?.then((release) => release());
    });
  }

  /** Counts a body against its principal's pace, and says how long it has to wait. */
  #book(principalId: string, bytes: number): number {
    if (!this.#contention.isShared) return 0;
    const now = performance.now();
    for (const [id, at] of this.#nextAt) if (at <= now) this.#nextAt.delete(id);
    const at = this.#nextAt.get(principalId) ?? now;
    this.#nextAt.set(principalId, at + bytes / SHARED_BYTES_PER_MS);
    return at - now;
  }

  /** A body of unknown length is given room for the largest, and is counted against the pace once it has been read. */
  async #acquire(principalId: string, length: number | undefined): Promise<() => void> {
    const bytes = length ?? LIMITS.requestBytes;
    const own = this.#byPrincipal.get(principalId) ?? new Semaphore(this.#maxBytes / 2);
    this.#byPrincipal.set(principalId, own);
    const releaseOwn = await own.acquire(bytes);
    const delayMs = this.#book(principalId, length ?? 0);
    if (delayMs > 0) await sleep(delayMs);
    const release = await this.#all.acquire(Math.min(bytes, this.#maxBytes / 2));
    return () => {
      release();
      releaseOwn();
      if (own.isIdle) this.#byPrincipal.delete(principalId);
    };
  }
}
