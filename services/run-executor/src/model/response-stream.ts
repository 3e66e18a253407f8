import { setImmediate as nextTurn } from 'node:timers/promises';
import type { ChatStreamEnding } from './chat-stream.ts';
import type { DeltaMerger } from './delta-merger.ts';
import type { BodyReader } from './http-post.ts';
import { joinReplyBatch } from './reply-batch.ts';
import type { ModelRequest } from './types.ts';

/** How long an event that is no delta, and may be an error, waits for the end of the reply. */
const MAX_WAIT_MS = 50;

interface Options {
  merger?: DeltaMerger;
  ending?: ChatStreamEnding;
  /** Without it, nothing is held longer than the chunk that brought it. */
  onHeld?: ModelRequest['onHeld'];
  /**
   * Called once there is something for the SDK to read. For a reply that nobody watches that is usually its end, and
   * the SDK's many streams then last for a moment, which spares the garbage collector.
   */
  onReadable(stream: ReadableStream<Uint8Array>): void;
  /** Closes the connection. */
  stop(): void;
}

/** A provider's response body, as the web stream that the SDK reads. */
export class ResponseStream implements BodyReader {
  readonly #options: Options;
  #controller: ReadableStreamDefaultController<Uint8Array> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #waiting = '';
  #isCancelled = false;

  constructor(options: Options) {
    this.#options = options;
  }

  add(chunk: Buffer): void {
    const { merger, onHeld } = this.#options;
    const text = chunk.toString('latin1');
    this.#queue(merger ? merger.add(text) : text);
    if (!merger || !onHeld) {
      this.#queue(merger?.release());
      this.#pass();
      return;
    }
    if (this.#waiting) this.#timer ??= setTimeout(() => this.#pass(), MAX_WAIT_MS);
    if (merger.hasDeltas) onHeld(this.#release);
  }

  end(): void {
    this.#queue(this.#options.merger?.end());
    this.#pass(this.#options.ending?.missingEvent);
    if (!this.#isCancelled) this.#controller?.close();
  }

  /** An error discards what the stream has queued, which would lose the end of a partial answer. */
  fail(error: Error): void {
    void this.#release().then(() => this.#controller?.error(error));
  }

  #queue(text = ''): void {
    if (!text) return;
    this.#options.ending?.add(text);
    this.#waiting += text;
  }

  #pass(last = ''): void {
    clearTimeout(this.#timer);
    if (!this.#controller) this.#options.onReadable(this.#open());
    const text = this.#waiting + last;
    [this.#timer, this.#waiting] = [undefined, ''];
    if (text && !this.#isCancelled) this.#controller?.enqueue(Buffer.from(text, 'latin1'));
  }

  #open(): ReadableStream<Uint8Array> {
    return new ReadableStream({
      start: (controller) => {
        this.#controller = controller;
      },
      cancel: () => {
        this.#isCancelled = true;
        this.#options.stop();
      },
    });
  }

  /** The SDK's streams need no I/O, so they have passed everything on by the next turn of the event loop. */
  readonly #release = async (): Promise<void> => {
    this.#queue(this.#options.merger?.release());
    this.#pass();
    await joinReplyBatch();
    await nextTurn();
  };
}
