import { coalesce } from '@brood/shared';
import type { RequestContext } from './route.ts';

/** A reader that is this far behind is sent no more. What it misses stays in Redis until it has caught up. */
const MAX_BEHIND_BYTES = 256 * 1024;
/** A larger frame is not copied into a chunk with others, so that all its readers share one buffer. */
const MAX_JOINED_BYTES = 16 * 1024;

/** Writes the frames of an event stream no faster than its reader takes them. */
export class EventWriter {
  readonly #ctx: RequestContext;
  /** What is written in one turn of the event loop leaves together. */
  readonly #send = coalesce((frames: Buffer[]) => {
    const isSmall = frames.length > 1 && frames.every(({ length }) => length <= MAX_JOINED_BYTES);
    for (const chunk of isSmall ? [Buffer.concat(frames)] : frames) this.#writeChunk(chunk);
  });
  #behindBytes = 0;
  #onCaughtUp: (() => void) | undefined;

  constructor(ctx: RequestContext) {
    const { response, signal, bufferLimit } = ctx;
    this.#ctx = ctx;
    response.once('close', () => bufferLimit.releaseAll(response));
    signal.addEventListener('abort', () => this.#onCaughtUp?.());
  }

  get isBehind(): boolean {
    return this.#behindBytes > MAX_BEHIND_BYTES;
  }

  /** Resolves when the reader is not behind, or has gone. */
  async ready(): Promise<void> {
    if (!this.isBehind || this.#ctx.signal.aborted) return;
    await new Promise<void>((resolve) => {
      this.#onCaughtUp = resolve;
    });
  }

  write(frame: Buffer): void {
    this.#behindBytes += frame.length;
    this.#send(frame);
  }

  #writeChunk(chunk: Buffer): void {
    const { response, request, bufferLimit } = this.#ctx;
    if (response.writableEnded || request.socket.destroyed) return;
    bufferLimit.track(response, chunk);
    response.write(chunk, () => {
      bufferLimit.release(response, chunk);
      this.#behindBytes -= chunk.length;
      if (!this.isBehind) this.#onCaughtUp?.();
    });
  }
}
