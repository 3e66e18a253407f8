// An executor takes turns by the bytes that it has free, as well as by its slots. A turn's bytes are those of its
// task and context as stored; with the request to its model, it needs up to six times as much.
import { type Entry, MAX_REQUEST_MEDIA_BYTES, mediaOf, sizeOf } from '@brood/shared';
import { type Claim, heapShare, type MemoryBudget } from '@brood/store';

/** A turn above this is large, and may have to wait while smaller ones pass it. */
const LARGE_BYTES = 64 * 1024;
/** Large turns are taken while they hold less than this, so even the largest is taken when it is next. */
const FOR_LARGE_BYTES = heapShare(1 / 32);
/** The rest of this is kept for small ones. */
const FOR_ALL_BYTES = heapShare(1 / 20);
/** Turns grow. Past this, large ones are requeued at their next step. */
const MAX_BYTES = heapShare(1 / 14);

interface Held {
  bytes: number;
  /** The size of the first `count` entries of its context. */
  measured?: { first?: Entry; count: number; textBytes: number; mediaBytes: number };
  /** What the store takes its size to be. */
  stored: number;
}

export class TurnMemory {
  readonly #held = new Map<Claim, Held>();
  readonly #storeSize: (claim: Claim, bytes: number) => void;
  #all = 0;
  #large = 0;

  constructor(storeSize: (claim: Claim, bytes: number) => void) {
    this.#storeSize = storeSize;
  }

  get bytes(): number {
    return this.#all;
  }

  get room(): MemoryBudget | undefined {
    return this.#all < FOR_ALL_BYTES ? { above: LARGE_BYTES, bytes: FOR_LARGE_BYTES - this.#large } : undefined;
  }

  async hold(claim: Claim, work: () => Promise<void>): Promise<void> {
    const held = { bytes: 0, stored: claim.bytes };
    this.#held.set(claim, held);
    this.#resize(held, claim.bytes);
    await work().finally(() => {
      this.#resize(held, 0);
      this.#held.delete(claim);
    });
  }

  /** Counts a turn at the size of its context now, and says whether there is room for it to go on here. */
  hasRoomFor(claim: Claim, context: readonly Entry[]): boolean {
    const held = this.#held.get(claim);
    if (!held) return true;
    // A context only grows, until a summary takes the place of its beginning.
    const known = held.measured?.first === context[0] ? held.measured : undefined;
    const added = context.slice(known?.count);
    const textBytes = (known?.textBytes ?? 0) + sizeOf(added);
    const mediaBytes = added.flatMap(mediaOf).reduce((sum, media) => sum + media.bytes, known?.mediaBytes ?? 0);
    held.measured = { first: context[0], count: context.length, textBytes, mediaBytes };
    // Images and PDFs are loaded for each request, in base64.
    const bytes = textBytes + Math.ceil((Math.min(mediaBytes, MAX_REQUEST_MEDIA_BYTES) * 4) / 3);
    this.#resize(held, bytes);
    // Whoever takes the session's next turn needs its size only roughly.
    const [less, more] = [Math.min(bytes, held.stored), Math.max(bytes, held.stored)];
    if (more > LARGE_BYTES && (less <= LARGE_BYTES || more > 1.25 * less)) {
      held.stored = bytes;
      this.#storeSize(claim, bytes);
    }
    return bytes <= LARGE_BYTES || this.#all - bytes < MAX_BYTES;
  }

  #resize(held: Held, bytes: number): void {
    const large = (size: number) => (size > LARGE_BYTES ? size : 0);
    this.#all += bytes - held.bytes;
    this.#large += large(bytes) - large(held.bytes);
    held.bytes = bytes;
  }
}
