// A provider's response body, as the web stream that the SDK reads.
import type { UnderlyingSource } from 'node:stream/web';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Dispatcher } from 'undici';
import type { ChatStreamEnding } from './chat-stream.ts';
import type { DeltaMerger } from './delta-merger.ts';
import { joinReplyBatch } from './reply-batch.ts';
import type { ModelRequest } from './types.ts';

export type Body = Dispatcher.ResponseData['body'];

/** How long an event that is no delta, and may be an error, waits for the end of the reply. */
const MAX_WAIT_MS = 50;

interface Options {
  merger?: DeltaMerger;
  ending?: ChatStreamEnding;
  /** Without it, nothing is held longer than the chunk that brought it. */
  onHeld?: ModelRequest['onHeld'];
}

/**
 * Resolves once there is something for the SDK to read. For a reply that nobody watches that is usually its end, and
 * the SDK's many streams then last for a moment, which spares the garbage collector.
 */
export function toWebStream(body: Body, { merger, ending, onHeld }: Options): Promise<ReadableStream<Uint8Array>> {
  const { promise, resolve } = Promise.withResolvers<ReadableStream<Uint8Array>>();
  let controller: ReadableStreamDefaultController<Uint8Array> | undefined;
  let timer: NodeJS.Timeout | undefined;
  let [waiting, isOver] = ['', false];

  const source: UnderlyingSource<Uint8Array> = {
    start(opened) {
      controller = opened;
    },
    cancel() {
      isOver = true;
      body.destroy();
    },
  };

  function pass(last = ''): void {
    clearTimeout(timer);
    if (!controller) resolve(new ReadableStream(source));
    const text = waiting + last;
    [timer, waiting] = [undefined, ''];
    if (text && !isOver) controller?.enqueue(Buffer.from(text, 'latin1'));
  }

  function add(text = ''): void {
    if (!text) return;
    ending?.add(text);
    waiting += text;
  }

  /** The SDK's streams need no I/O, so they have passed everything on by the next turn of the event loop. */
  async function release(): Promise<void> {
    add(merger?.release());
    pass();
    await joinReplyBatch();
    await nextTurn();
  }

  body
    .on('data', (chunk: Buffer) => {
      const text = chunk.toString('latin1');
      add(merger ? merger.add(text) : text);
      if (!merger || !onHeld) {
        add(merger?.release());
        return pass();
      }
      if (waiting) timer ??= setTimeout(pass, MAX_WAIT_MS);
      if (merger.hasDeltas) onHeld(release);
    })
    .on('end', () => {
      add(merger?.end());
      pass(ending?.missingEvent);
      if (!isOver) controller?.close();
    })
    // An error discards what the stream has queued, which would lose the end of a partial answer.
    .on('error', (error) => release().then(() => controller?.error(error)));
  return promise;
}
