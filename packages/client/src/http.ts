// Requests and event streams that survive a restart of Brood.
import { randomUUID } from 'node:crypto';
import { EventSourceParserStream } from 'eventsource-parser/stream';
import { BroodError, RefusedError } from './errors.ts';
import { requestJson } from './json.ts';
import { anySignal, RetryWindow } from './retry.ts';
import type { Abortable, Idempotent } from './types.ts';

/** Longer than the gateway waits for admission, and than we ask it to hold a request. */
const ANSWER_TIMEOUT_MS = 45_000;
const PROBE_TIMEOUT_MS = 5000;
/** The gateway writes to a quiet stream every five seconds. */
const SILENT_STREAM_MS = 20_000;
const RETRYABLE_STATUSES = [429, 502, 503, 504];

export type Method = 'GET' | 'POST' | 'PATCH' | 'DELETE';

export interface RequestOptions extends Abortable, Idempotent {
  body?: unknown;
  query?: Record<string, string | number | undefined>;
}

/** A header holds only ASCII. */
export const keyAsSent = (key: string): string => key.replace(/[^\x21-\x7e]+/g, encodeURIComponent);

export class Http {
  readonly url: string;
  readonly #authorization: string;
  readonly #retryForMs: number;
  readonly #closing = new AbortController();

  constructor(url: string, token: string | undefined, retryForMs: number) {
    // The errors quote neither value, as a secret may be in either.
    if (!/^https?:\/\/[^@?#]+$/.test(url) || !URL.canParse(url)) {
      throw new BroodError('invalid_options', "Brood's URL must look like http://HOST:PORT.");
    }
    if (!token || !/^[\x21-\x7e]+$/.test(token)) {
      throw new BroodError('invalid_options', 'No usable token: set BROOD_TOKEN. `brood info` prints the admin token.');
    }
    this.url = url.replace(/\/+$/, '');
    this.#authorization = `Bearer ${token}`;
    this.#retryForMs = retryForMs;
  }

  async request<Answer>(method: Method, path: string, options: RequestOptions = {}): Promise<Answer> {
    const signal = anySignal(this.#closing.signal, options.signal);
    const given = Object.entries(options.query ?? {}).filter(([, value]) => value !== undefined);
    const query = new URLSearchParams(given.map(([name, value]): [string, string] => [name, String(value)]));
    const body = requestJson(options.body);
    const key = keyAsSent(options.idempotencyKey || randomUUID());
    const headers = { 'content-type': 'application/json', ...(method !== 'GET' && { 'idempotency-key': key }) };

    for (const retries = new RetryWindow(this.#retryForMs); ; ) {
      const attempt = new AbortController();
      const timer = setInterval(async () => {
        // A change can rightly take minutes, as when it waits for a machine or for a worktree's set-up.
        if (method !== 'GET' && (await this.#isReady())) retries.reset();
        else attempt.abort(new Error('no answer'));
      }, ANSWER_TIMEOUT_MS);
      try {
        const init = { method, headers, body, signal: anySignal(signal, attempt.signal) };
        const response = await this.#fetch(query.size > 0 ? `${path}?${query}` : path, init, 'application/json');
        return (await response.json()) as Answer;
      } catch (error) {
        await retries.backOff(this.#asRetryable(error, signal), signal);
      } finally {
        clearInterval(timer);
      }
    }
  }

  /** Server-sent events, resumed after the last one read whenever the stream breaks. */
  async *stream(path: string, callersSignal?: AbortSignal): AsyncGenerator<{ id?: string; data: string }> {
    const signal = anySignal(this.#closing.signal, callersSignal);
    let lastId: string | undefined;
    for (const retries = new RetryWindow(this.#retryForMs); ; ) {
      const attempt = new AbortController();
      const silence = setTimeout(() => attempt.abort(new Error('no answer')), SILENT_STREAM_MS).unref();
      try {
        const headers: Record<string, string> = lastId ? { 'last-event-id': lastId } : {};
        const response = await this.#fetch(
          path,
          { headers, signal: anySignal(signal, attempt.signal) },
          'text/event-stream',
        );
        retries.reset();
        const parser = new EventSourceParserStream({ onComment: () => silence.refresh() });
        for await (const event of response.body?.pipeThrough(new TextDecoderStream()).pipeThrough(parser) ?? []) {
          silence.refresh();
          lastId = event.id ?? lastId;
          yield event;
        }
        throw new Error('the event stream ended');
      } catch (error) {
        await retries.backOff(this.#asRetryable(error, signal), signal);
      } finally {
        clearTimeout(silence);
        attempt.abort();
      }
    }
  }

  close(): void {
    this.#closing.abort(new BroodError('closed', 'The client has been closed.'));
  }

  #isReady(): Promise<boolean> {
    return this.#fetch(
      '/readyz',
      { method: 'HEAD', signal: AbortSignal.timeout(PROBE_TIMEOUT_MS) },
      'application/json',
    ).then(
      () => true,
      () => false,
    );
  }

  async #fetch(path: string, init: RequestInit, type: string): Promise<Response> {
    const headers = { ...init.headers, accept: type, authorization: this.#authorization };
    const response = await fetch(`${this.url}${path}`, { ...init, headers, redirect: 'manual' });
    if (response.ok && response.headers.get('content-type')?.startsWith(type)) return response;
    const refusal = (await response.json().catch(() => undefined)) as { code: string; error: string } | undefined;
    if (RETRYABLE_STATUSES.includes(response.status)) throw new Error(refusal?.error ?? `HTTP ${response.status}`);
    if (typeof refusal?.code === 'string') throw new RefusedError(refusal);
    throw new BroodError('bad_response', `${this.url} does not answer as Brood does (HTTP ${response.status}).`);
  }

  /** Wraps a failure that a retry may fix, and throws any other. */
  #asRetryable(error: unknown, signal: AbortSignal): BroodError {
    signal.throwIfAborted();
    if (error instanceof BroodError) throw error;
    const { message, cause } = error as Error & { cause?: NodeJS.ErrnoException };
    const reason = cause?.code ?? cause?.message ?? message;
    return new BroodError('unreachable', `Cannot reach Brood at ${this.url}: ${reason}`, { cause: error });
  }
}
