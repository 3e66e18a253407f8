import type { Readable } from 'node:stream';
import { TerminalScreen } from './terminal-screen.ts';

/** About 12,000 tokens: room for a long source file or build log, without one result crowding a model's context. */
export const MAX_OUTPUT_CHARS = 50_000;
/** The tail gets the larger share, because builds and tests print their result last. */
const HEAD_CHARS = 15_000;
const TAIL_CHARS = MAX_OUTPUT_CHARS - HEAD_CHARS;
/** A pause after each burst holds output to 50 MB a second, so that `yes` does not starve the event loop. */
const BURST_CHARS = 1_000_000;
/** Output that redraws the screen costs far more for its length. */
const BURST_BUSY_MS = 5;
const BURST_PAUSE_MS = 20;

/** Keeps the start and the end of what a terminal would show of output of any length. */
export class OutputBuffer {
  readonly #screen = new TerminalScreen((text) => this.#keep(text));
  #head = '';
  #tail = '';
  #totalChars = 0;

  append(text: string): void {
    this.#screen.write(text);
  }

  #keep(text: string): void {
    const room = HEAD_CHARS - this.#head.length;
    this.#head += text.slice(0, room);
    this.#tail += text.slice(room);
    this.#totalChars += text.length;
    // Trimming copies, so it waits until there is as much to drop as to keep.
    if (this.#tail.length > 2 * TAIL_CHARS) this.#tail = this.#tail.slice(-TAIL_CHARS);
  }

  /** Appends all that a stream of UTF-8 gives. */
  follow(output: Readable): void {
    let [burstChars, busyMs] = [0, 0];
    output.setEncoding('utf8').on('data', (text: string) => {
      const startedAt = performance.now();
      this.append(text);
      busyMs += performance.now() - startedAt;
      burstChars += text.length;
      if (burstChars < BURST_CHARS && busyMs < BURST_BUSY_MS) return;
      burstChars = busyMs = 0;
      output.pause();
      setTimeout(() => output.resume(), BURST_PAUSE_MS);
    });
  }

  take(): string {
    this.#screen.flush();
    const cutChars = this.#totalChars - MAX_OUTPUT_CHARS;
    const mark =
      cutChars > 0 ? `\n[${cutChars} characters cut. To see them, redirect the output to a file and read it.]\n` : '';
    const text = this.#head + mark + this.#tail.slice(-TAIL_CHARS);
    this.#head = this.#tail = '';
    this.#totalChars = 0;
    // A cut may split a surrogate pair, and providers reject half of one.
    return text.toWellFormed();
  }
}
