import { backoffMs } from '@brood/shared/backoff';
import { createParser } from 'eventsource-parser';
import { open, Refusal } from './api.ts';

/** The gateway writes something every five seconds. */
const SILENCE_MS = 16_000;
const RETRY = { minDelayMs: 250, maxDelayMs: 4000 };

export type Connection = 'connecting' | 'live' | 'lost';

export interface StreamHandlers<Event> {
  onEvent(event: Event): void;
  onConnection(state: Connection): void;
}

const visibilityChange = (signal: AbortSignal) =>
  new Promise((resolve) => document.addEventListener('visibilitychange', resolve, { once: true, signal }));

/**
 * Follows server-sent events until `signal` aborts or Brood refuses, and resumes after every break. `EventSource`
 * cannot send a token. A hidden tab disconnects, since a browser allows a host only six connections.
 */
export async function follow<Event>(path: string, handlers: StreamHandlers<Event>, signal: AbortSignal): Promise<void> {
  let lastId: string | undefined;
  let failures = 0;

  async function listen(connection: AbortController): Promise<void> {
    const parser = createParser({
      onEvent({ id, data }) {
        lastId = id ?? lastId;
        handlers.onEvent(JSON.parse(data));
      },
    });
    const giveUpLater = () => setTimeout(() => connection.abort(), SILENCE_MS);
    let silence = giveUpLater();
    const headers: HeadersInit = lastId ? { 'last-event-id': lastId } : {};
    const { body } = await open(path, { headers, signal: AbortSignal.any([signal, connection.signal]) });
    handlers.onConnection('live');
    failures = 0;
    const write = (text: string) => {
      clearTimeout(silence);
      silence = giveUpLater();
      parser.feed(text);
    };
    await body?.pipeThrough(new TextDecoderStream()).pipeTo(new WritableStream({ write }));
  }

  while (!signal.aborted) {
    if (document.hidden) await visibilityChange(signal);
    const connection = new AbortController();
    void visibilityChange(connection.signal).then(() => connection.abort());
    const error = await listen(connection).catch((error) => error);
    connection.abort();
    if (error instanceof Refusal) return;
    handlers.onConnection(document.hidden ? 'connecting' : 'lost');
    await new Promise((resolve) => setTimeout(resolve, backoffMs(failures++, RETRY)));
  }
}
