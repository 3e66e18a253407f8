// Passes a client's requests and its answers to forms to the gateway's /mcp, and repeats one that a restart of Brood cut short.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  isJSONRPCErrorResponse,
  isJSONRPCRequest,
  isJSONRPCResponse,
  isSpecType,
  type JSONRPCMessage,
  type JSONRPCRequest,
  type JSONRPCResponse,
  PROTOCOL_VERSION_META_KEY,
  ProtocolErrorCode,
  type RequestId,
  type Transport,
} from '@modelcontextprotocol/server';
import { EventSourceParserStream } from 'eventsource-parser/stream';
import type { Address } from '../connect.ts';

/** As long as every other command waits out a restart. */
const OUTAGE_MS = 60_000;
const SESSION_HEADER = 'mcp-session-id';
const RETRY_MS = 250;
const RETRYABLE_STATUSES = [429, 502, 503, 504];
/** Repeated without a key, these would start work twice. The others' results are not worth storing. */
const STARTS_WORK: unknown[] = ['sessions_spawn', 'sessions_send'];

interface Upstream {
  /** Where Brood is now, given how long it has not answered. */
  locate(downForMs: number): Promise<Address | undefined>;
  project: string | undefined;
}

interface Link extends Upstream {
  /** From the answer to `initialize`. It tells the gateway whether the client shows forms. */
  sessionId?: string;
}

/** A failure that a retry may fix. */
class RetryableError extends Error {}

/** From 2026-07-28 on, a request names its revision, and over HTTP repeats parts of itself in headers. */
function revisionHeaders({ method, params }: JSONRPCRequest): Record<string, string> {
  const revision = params?._meta?.[PROTOCOL_VERSION_META_KEY];
  if (typeof revision !== 'string') return {};
  const name = params?.name ?? params?.uri;
  const encoded = (text: string) =>
    /^[\w.-]+$/.test(text) ? text : `=?base64?${Buffer.from(text).toString('base64')}?=`;
  return {
    'mcp-protocol-version': encodeURI(revision),
    'mcp-method': encodeURI(method),
    ...(typeof name === 'string' && { 'mcp-name': encoded(name) }),
  };
}

async function* post(
  { url, token }: Address,
  link: Link,
  request: JSONRPCRequest | JSONRPCResponse,
  key: string | undefined,
  signal: AbortSignal | undefined,
): AsyncGenerator<JSONRPCMessage> {
  const { project, sessionId } = link;
  const unreachable = () => new RetryableError(`Cannot reach Brood at ${url}`);
  const query = project === undefined ? '' : `?${new URLSearchParams({ project })}`;
  const headers = {
    authorization: `Bearer ${token}`,
    accept: 'application/json, text/event-stream',
    'content-type': 'application/json',
    ...('method' in request && revisionHeaders(request)),
    ...(sessionId && { [SESSION_HEADER]: sessionId }),
    ...(key && { 'idempotency-key': key }),
  };
  const init = { method: 'POST', headers, body: JSON.stringify(request), signal };
  const response = await fetch(`${url.replace(/\/+$/, '')}/mcp${query}`, init).catch(() =>
    Promise.reject(unreachable()),
  );
  link.sessionId = response.headers.get(SESSION_HEADER) ?? link.sessionId;
  if (response.status === 202) return;
  if (!response.body || !response.headers.get('content-type')?.startsWith('text/event-stream')) {
    const body: unknown = await response.json().catch(() => undefined);
    // Such as the list of revisions that Brood speaks, from which the client chooses another.
    if (isJSONRPCErrorResponse(body) && body.id === request.id) return yield body;
    const message = `Brood answered ${response.status}: ${JSON.stringify(body) ?? response.statusText}`;
    throw RETRYABLE_STATUSES.includes(response.status) ? new RetryableError(message) : new Error(message);
  }
  const events = response.body.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
  try {
    for await (const { data } of events) yield JSON.parse(data);
  } catch {
    throw unreachable();
  }
}

async function pass(
  client: Transport,
  upstream: Link,
  request: JSONRPCRequest | JSONRPCResponse,
  signal?: AbortSignal,
) {
  const key = 'method' in request && STARTS_WORK.includes(request.params?.name) ? randomUUID() : undefined;
  let progress = 0;
  for (let downSince: number | undefined; ; await sleep(RETRY_MS, undefined, { signal })) {
    try {
      const address = await upstream.locate(downSince ? Date.now() - downSince : 0);
      if (!address)
        throw new RetryableError('No Brood is running: start one with `brood up`, or restart this MCP server');
      for await (const message of post(address, upstream, request, key, signal)) {
        if (!('method' in message)) return await client.send(message);
        downSince = undefined;
        // Progress must only grow, and each attempt counts from one.
        const renumbered = message.method === 'notifications/progress' && { progress: ++progress };
        await client.send({ ...message, params: { ...message.params, ...renumbered } });
      }
      if (!('method' in request)) return;
      throw new RetryableError('Brood stopped before it answered');
    } catch (error) {
      downSince ??= Date.now();
      if (!(error instanceof RetryableError) || Date.now() - downSince > OUTAGE_MS) throw error;
    }
  }
}

export function relay(client: Transport, upstream: Upstream): Promise<void> {
  const link: Link = { ...upstream };
  const inFlight = new Map<RequestId | undefined, AbortController>();
  client.onerror = ({ message }) => console.error(`brood: unreadable message from the client: ${message}`);
  client.onmessage = async (message) => {
    // The gateway keeps no state, so no other notification is of use to it.
    if (isSpecType.CancelledNotification(message)) inFlight.get(message.params.requestId)?.abort();
    if (isJSONRPCResponse(message))
      return pass(client, link, message).catch((cause) => console.error(`brood: an answer was lost: ${cause.message}`));
    if (!isJSONRPCRequest(message)) return;
    const { id, method } = message;
    if (method === 'ping') return client.send({ jsonrpc: '2.0', id, result: {} });

    const call = new AbortController();
    inFlight.set(id, call);
    try {
      await pass(client, link, message, call.signal);
    } catch (cause) {
      const error = { code: ProtocolErrorCode.InternalError, message: (cause as Error).message };
      if (!call.signal.aborted) await client.send({ jsonrpc: '2.0', id, error });
    } finally {
      inFlight.delete(id);
    }
  };
  return client.start();
}
