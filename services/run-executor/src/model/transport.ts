import { Readable } from 'node:stream';
import { outboundDispatcher } from '@brood/service/outbound';
import { cut, type Provider } from '@brood/shared';
import { ChatStreamEnding } from './chat-stream.ts';
import { DeltaMerger } from './delta-merger.ts';
import { connectionFailure, refusal } from './failures.ts';
import { type BodyReader, post } from './http-post.ts';
import { ModelError } from './model-error.ts';
import type { ResponseHeaders } from './rate-limits.ts';
import { joinReplyBatch } from './reply-batch.ts';
import { ResponseStream } from './response-stream.ts';
import { callsBySignal } from './transport-call.ts';

/** Long enough to span a tool call. A server that announces a shorter time is believed. */
const KEEP_ALIVE_MS = 60_000;
/** A 128,000-token reply, one token an event, is about 40 MB. This stops a server that never ends. */
const MAX_RESPONSE_BYTES = 256 * 1024 * 1024;
/** Providers' error bodies are a few hundred bytes. */
const MAX_ERROR_BYTES = 64 * 1024;
/** Copying headers costs time, and only these are of use: rate limits, and the tier at which Google served the call. */
const USEFUL_HEADER = /-ratelimit-|^x-gemini-service-tier$/;
/** Bedrock's SDK goes by this content type. */
const AWS_EVENT_STREAM = 'application/vnd.amazon.eventstream';
/** Its own API answers in lines of JSON. */
const OLLAMA_PATH = /\/api\/(chat|show)$/;
/** What the SDKs send when they are given no key. */
const EMPTY_KEY = /^(Bearer ?)?$/;
const CREDENTIAL_NAME = /key|token|secret|^sig|^code$|authorization/i;

const SLICE_CHARS = 64 * 1024;

const dispatcher = outboundDispatcher({ keepAliveTimeout: KEEP_ALIVE_MS, maxResponseSize: MAX_RESPONSE_BYTES });

function* slicesOf(text: string): Generator<string> {
  for (let rest = text; rest !== ''; ) {
    const slice = cut(rest, SLICE_CHARS);
    yield slice;
    rest = rest.slice(slice.length);
  }
}

/** Given a long text whole, undici would keep an encoded copy of it until the reply has ended. */
function contentOf(text: string, headers: Record<string, string>) {
  if (text.length <= SLICE_CHARS) return { headers, body: text };
  const body = Readable.from(slicesOf(text), { highWaterMark: 1 });
  return { headers: { ...headers, 'content-length': String(Buffer.byteLength(text)) }, body };
}

function errorBodyReader(stop: () => void, onText: (text: string) => void): BodyReader {
  const chunks: Buffer[] = [];
  let bytes = 0;
  const end = () => onText(Buffer.concat(chunks).toString());
  const add = (chunk: Buffer) => {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes >= MAX_ERROR_BYTES) stop();
  };
  // The status says enough when its explanation is cut.
  return { add, end, fail: end };
}

function usefulHeaders(headers: ResponseHeaders): Record<string, string> | undefined {
  const names = Object.keys(headers).filter((name) => USEFUL_HEADER.test(name) || headers[name] === AWS_EVENT_STREAM);
  return names.length > 0 ? Object.fromEntries(names.map((name) => [name, String(headers[name])])) : undefined;
}

function checkHeaders({ id, apiKey = '', headers }: Provider): void {
  try {
    new Headers(headers).set('key', apiKey);
  } catch {
    const message = `The apiKey or headers of provider "${id}" hold a character that HTTP does not allow`;
    throw new ModelError({ message, kind: 'permanent', mayHaveBilled: false });
  }
}

/** The provider, with all that this request held in secret: AWS quotes a session token when it refuses a signature. */
function withSecretsOf(provider: Provider, url: string, sent: Record<string, string>): Provider {
  const { search, searchParams } = new URL(url);
  // An error may quote the address as it was sent, or a value as it was decoded.
  const asSent = [...search.matchAll(/([^?&=]+)=([^&]*)/g)].map(([, name, value]) => [name, value]);
  const secrets = [...asSent, ...searchParams, ...Object.entries(sent)].flatMap(([name = '', value = ''], place) =>
    CREDENTIAL_NAME.test(name) ? [[place, value]] : [],
  );
  return { ...provider, headers: { ...provider.headers, ...Object.fromEntries(secrets) } };
}

/**
 * The `fetch` that the SDK calls a provider with. It is cheaper than the global one, follows no redirect (which
 * would carry the key elsewhere), and throws a `ModelError` for every answer that is not a success.
 */
export function createFetch(provider: Provider): typeof fetch {
  checkHeaders(provider);
  const idleMs = provider.idleTimeoutSeconds * 1000;
  const query = provider.baseUrl && new URL(provider.baseUrl).search.slice(1);
  return async (address, init) => {
    const path = String(address);
    const url = query ? `${path}${path.includes('?') ? '&' : '?'}${query}` : path;
    // Nothing here decompresses, and without this header a server may use any encoding.
    const given = { 'accept-encoding': 'identity', ...(init?.headers as Record<string, string>) };
    const sent = provider.apiKey
      ? given
      : Object.fromEntries(Object.entries(given).filter(([, value]) => !EMPTY_KEY.test(value)));
    const signal = init?.signal;
    const { body, onHeld } = (signal && callsBySignal.get(signal)) ?? {};
    const json = init?.body as string;
    const content = body ? { headers: sent, body: body.fill(json) } : contentOf(json, sent);
    const { origin, pathname, search } = new URL(url);
    const timeouts = { headersTimeout: idleMs, bodyTimeout: idleMs };
    const options = { origin, path: pathname + search, method: 'POST', ...content, ...timeouts };
    const { promise, resolve, reject } = Promise.withResolvers<ReadableStream<Uint8Array>>();
    let useful: Record<string, string> | undefined;
    post(dispatcher, options, signal, {
      onNoResponse: (error) => reject(signal?.aborted ? error : new ModelError(connectionFailure(error), provider)),
      onResponse(status, headers, stop) {
        if (status >= 300) {
          const withSecrets = withSecretsOf(provider, url, sent);
          return errorBodyReader(stop, (text) => reject(new ModelError(refusal(status, headers, text), withSecrets)));
        }
        useful = usefulHeaders(headers);
        const isServerSentEvents = headers['content-type'] !== AWS_EVENT_STREAM && !OLLAMA_PATH.test(path);
        return new ResponseStream({
          merger: isServerSentEvents ? new DeltaMerger() : undefined,
          ending: path.endsWith('/chat/completions') ? new ChatStreamEnding() : undefined,
          onHeld: onHeld && ((release) => onHeld(release, useful)),
          onReadable: resolve,
          stop,
        });
      },
    });
    const stream = await promise;
    await joinReplyBatch();
    return new Response(stream, useful && { headers: useful });
  };
}
