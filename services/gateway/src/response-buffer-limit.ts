import type { Response } from 'express';

interface Chunk {
  readonly length: number;
}

/** Bounds the bytes that all responses together have written and their readers have not yet taken. */
export class Unsent {
  readonly #maxBytes: number;
  /** The response that has gone longest without progress comes first. */
  readonly #held = new Map<Response, Set<Chunk>>();
  /** An event is one buffer, however many streams wait to send it. */
  readonly #holders = new Map<Chunk, number>();
  #bytes = 0;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  get bytes(): number {
    return this.#bytes;
  }

  /** Counts a chunk until it is released. To make room, it closes the connections that have been stalled longest. */
  hold(response: Response, chunk: Chunk): void {
    const holders = this.#holders.get(chunk) ?? 0;
    this.#holders.set(chunk, holders + 1);
    if (holders === 0) this.#bytes += chunk.length;
    this.#held.set(response, (this.#held.get(response) ?? new Set()).add(chunk));
    for (const stalled of this.#held.keys()) {
      if (this.#bytes <= this.#maxBytes || this.#held.size === 1) return;
      stalled.req.socket.destroy();
      this.releaseAll(stalled);
    }
  }

  /** Counts what is left of a response that has been written whole. */
  holdRest(response: Response): void {
    if (response.writableLength === 0 || response.destroyed) return;
    response.once('close', () => this.releaseAll(response));
    this.hold(response, { length: response.writableLength });
  }

  release(response: Response, chunk: Chunk): void {
    const chunks = this.#held.get(response);
    if (!chunks?.delete(chunk)) return;
    this.#held.delete(response);
    if (chunks.size > 0) this.#held.set(response, chunks);
    const others = (this.#holders.get(chunk) ?? 1) - 1;
    if (others > 0) this.#holders.set(chunk, others);
    else if (this.#holders.delete(chunk)) this.#bytes -= chunk.length;
  }

  releaseAll(response: Response): void {
    for (const chunk of this.#held.get(response) ?? []) this.release(response, chunk);
  }
}
