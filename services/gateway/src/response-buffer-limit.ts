import type { Response } from 'express';

interface Chunk {
  readonly length: number;
}

/** Bounds the bytes that all responses together have buffered for slow readers. */
export class ResponseBufferLimit {
  readonly #maxBytes: number;
  /** The response that has gone longest without progress comes first. */
  readonly #chunksByResponse = new Map<Response, Set<Chunk>>();
  /** An event is one buffer, however many streams wait to send it. */
  readonly #refCounts = new Map<Chunk, number>();
  #bytes = 0;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  get bytes(): number {
    return this.#bytes;
  }

  /** Counts a chunk until it is released. To make room, it closes the connections that have been stalled longest. */
  track(response: Response, chunk: Chunk): void {
    const refCount = this.#refCounts.get(chunk) ?? 0;
    this.#refCounts.set(chunk, refCount + 1);
    if (refCount === 0) this.#bytes += chunk.length;
    this.#chunksByResponse.set(response, (this.#chunksByResponse.get(response) ?? new Set()).add(chunk));
    for (const stalled of this.#chunksByResponse.keys()) {
      if (this.#bytes <= this.#maxBytes || this.#chunksByResponse.size === 1) return;
      stalled.req.socket.destroy();
      this.releaseAll(stalled);
    }
  }

  /** Counts what is left of a response that has been written whole. */
  trackRemainder(response: Response): void {
    if (response.writableLength === 0 || response.destroyed) return;
    response.once('close', () => this.releaseAll(response));
    this.track(response, { length: response.writableLength });
  }

  release(response: Response, chunk: Chunk): void {
    const chunks = this.#chunksByResponse.get(response);
    if (!chunks?.delete(chunk)) return;
    this.#chunksByResponse.delete(response);
    if (chunks.size > 0) this.#chunksByResponse.set(response, chunks);
    const others = (this.#refCounts.get(chunk) ?? 1) - 1;
    if (others > 0) this.#refCounts.set(chunk, others);
    else if (this.#refCounts.delete(chunk)) this.#bytes -= chunk.length;
  }

  releaseAll(response: Response): void {
    for (const chunk of this.#chunksByResponse.get(response) ?? []) this.release(response, chunk);
  }
}
