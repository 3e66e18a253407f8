import { Readable } from 'node:stream';
import { outboundDispatcher } from '@brood/service/outbound';
import { cut, type Provider } from '@brood/shared';
import { type Dispatcher, request } from 'undici';
import { ChatStreamEnding } from './chat-stream.ts';
import { DeltaMerger } from './delta-merger.ts';
import { connectionFailure, refusal } from './failures.ts';
import { ModelError } from './model-error.ts';
import { joinReplyBatch } from './reply-batch.ts';
import { type Body, toWebStream } from './response-stream.ts';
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

async function readErrorBody(body: Body): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of body) {
      chunks.push(chunk);
      bytes += chunk.length;
      if (bytes >= MAX_ERROR_BYTES) break;
    }
  } catch {
    // The status says enough when its explanation is cut.
  }
  return Buffer.concat(chunks).toString();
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
    const given = init?.headers as Record<string, string>;
    const sent = provider.apiKey
      ? given
      : Object.fromEntries(Object.entries(given).filter(([, value]) => !EMPTY_KEY.test(value)));
    const call = init?.signal ? callsBySignal.get(init.signal) : undefined;
    const json = init?.body as string;
    const content = call?.body ? { headers: sent, body: call.body.fill(json) } : contentOf(json, sent);
    let response: Dispatcher.ResponseData;
    try {
      response = await request(url, {
        dispatcher,
        method: 'POST',
        ...content,
        signal: init?.signal,
        headersTimeout: idleMs,
        bodyTimeout: idleMs,
      });
    } catch (error) {
      init?.signal?.throwIfAborted();
      throw new ModelError(connectionFailure(error as Error), provider);
    }
    const { statusCode, headers, body } = response;
    if (statusCode >= 300)
      throw new ModelError(refusal(statusCode, headers, await readErrorBody(body)), withSecretsOf(provider, url, sent));
    const kept = Object.keys(headers)
      .filter((name) => USEFUL_HEADER.test(name) || headers[name] === AWS_EVENT_STREAM)
      .map((name): [string, string] => [name, String(headers[name])]);
    const isServerSentEvents = headers['content-type'] !== AWS_EVENT_STREAM && !OLLAMA_PATH.test(path);
    const [onHeld, usefulHeaders] = [call?.onHeld, Object.fromEntries(kept)];
    const stream = await toWebStream(body, {
      merger: isServerSentEvents ? new DeltaMerger() : undefined,
      ending: path.endsWith('/chat/completions') ? new ChatStreamEnding() : undefined,
      onHeld: onHeld && ((release) => onHeld(release, usefulHeaders)),
    });
    await joinReplyBatch();
    return new Response(stream, kept.length > 0 ? { headers: kept } : undefined);
  };
}
