import { LIMITS, Semaphore } from '@brood/shared';
import type { Request } from 'express';

/** This much of any body is read without waiting, so an ordinary request never waits for a large one. */
const SMALL_BODY_BYTES = 64 * 1024;

/** Bounds the bytes of the large bodies that are being read or acted on. The others wait in their senders' sockets. */
export class LargeBodyLimit {
  readonly #maxBytes: number;
  readonly #all: Semaphore;
  /** Each principal may have half, so that its backlog does not block everyone else's. */
  readonly #byPrincipal = new Map<string, Semaphore>();

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
    this.#all = new Semaphore(maxBytes);
  }

  /** Runs `handle`, which must begin to read the body at once, and pauses a large body until there is room for it. */
  async run(request: Request, principalId: string, handle: () => Promise<void>): Promise<void> {
    // A few compressed bytes can hold the largest body.
    let permit = request.get('content-encoding') ? this.#acquire(principalId, LIMITS.requestBytes) : undefined;
    let received = 0;
    const count = ({ length }: Buffer) => {
      received += length;
      if (permit || received <= SMALL_BODY_BYTES) return;
      request.pause();
      const bytes = Number(request.get('content-length') ?? LIMITS.requestBytes);
      permit = this.#acquire(principalId, bytes).finally(() => request.resume());
    };
    if (permit) await permit;
    else request.on('data', count);
    await handle().finally(() => {
      request.off('data', count);
      void permit?.then((release) => release());
    });
  }

  async #acquire(principalId: string, bytes: number): Promise<() => void> {
    const own = this.#byPrincipal.get(principalId) ?? new Semaphore(this.#maxBytes / 2);
    this.#byPrincipal.set(principalId, own);
    const releaseOwn = await own.acquire(bytes);
    const release = await this.#all.acquire(Math.min(bytes, this.#maxBytes / 2));
    return () => {
      release();
      releaseOwn();
      if (own.isIdle) this.#byPrincipal.delete(principalId);
    };
  }
}
