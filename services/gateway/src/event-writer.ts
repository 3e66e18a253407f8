import { coalesce } from '@brood/shared';
import type { Exchange } from './route.ts';

/** A reader that is this far behind is sent no more. What it misses stays in Redis until it has caught up. */
const MAX_BEHIND_BYTES = 256 * 1024;
/** A larger frame is not copied into a chunk with others, so that all its readers share one buffer. */
const MAX_JOINED_BYTES = 16 * 1024;

/** Writes the frames of an event stream no faster than its reader takes them. */
export class EventWriter {
  readonly #exchange: Exchange;
  /** What is written in one turn of the event loop leaves together. */
  readonly #send = coalesce((frames: Buffer[]) => {
    const isSmall = frames.length > 1 && frames.every(({ length }) => length <= MAX_JOINED_BYTES);
    for (const chunk of isSmall ? [Buffer.concat(frames)] : frames) this.#writeChunk(chunk);
  });
  #behindBytes = 0;
  #onCaughtUp: (() => void) | undefined;

  constructor(exchange: Exchange) {
    const { response, signal, unsent } = exchange;
    this.#exchange = exchange;
    response.once('close', () => unsent.releaseAll(response));
    signal.addEventListener('abort', () => this.#onCaughtUp?.());
  }

  get isBehind(): boolean {
    return this.#behindBytes > MAX_BEHIND_BYTES;
  }

  /** Resolves when the reader is not behind, or has gone. */
  async ready(): Promise<void> {
    if (!this.isBehind || this.#exchange.signal.aborted) return;
    await new Promise<void>((resolve) => {
      this.#onCaughtUp = resolve;
    });
  }

  write(frame: Buffer): void {
    this.#behindBytes += frame.length;
    this.#send(frame);
  }

  #writeChunk(chunk: Buffer): void {
    const { response, request, unsent } = this.#exchange;
    if (response.writableEnded || request.socket.destroyed) return;
    unsent.hold(response, chunk);
    response.write(chunk, () => {
      unsent.release(response, chunk);
      this.#behindBytes -= chunk.length;
      if (!this.isBehind) this.#onCaughtUp?.();
    });
  }
}
