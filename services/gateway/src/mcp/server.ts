// MCP over streamable HTTP, in the 2026-07-28 revision and those before it. Each request gets a server of its own, so
// any gateway can take the next.

import { randomUUID } from 'node:crypto';
import { type ClientSession, parseOrRefuse, Refused } from '@brood/shared';
import { toNodeHandler } from '@modelcontextprotocol/node';
import {
  type CallToolRequest,
  type CallToolResult,
  createMcpHandler,
  isInitializeRequest,
  ProtocolError,
  ProtocolErrorCode,
  type RequestId,
  Server,
  type ServerContext,
} from '@modelcontextprotocol/server';
import { AjvJsonSchemaValidator } from '@modelcontextprotocol/server/validators/ajv';
import manifest from '../../package.json' with { type: 'json' };
import { askAdmission } from '../admission.ts';
import type { RequestContext } from '../route.ts';
import { callSessionTool } from '../session-tools.ts';
import { reportProgress } from './progress.ts';
import { mcpQuery } from './query.ts';
import { INSTRUCTIONS, isOffered, toolsFor } from './tools.ts';

const SESSION_HEADER = 'mcp-session-id';
/** Longer than the gateway repeats a request to admission. */
const OPEN_SESSION_KEY_TTL_MS = 60_000;

/** The servers of the calls in progress. Before 2026-07-28 a cancellation is a separate request, matched here. */
const calls = new Map<string, Server>();

/** Each server would otherwise build one, which takes longer than the rest of its request. */
const jsonSchemaValidator = new AjvJsonSchemaValidator();

const asText = (value: object): CallToolResult => ({ content: [{ type: 'text', text: JSON.stringify(value) }] });

async function callTool(
  ctx: RequestContext,
  openSession: () => Promise<ClientSession>,
  { name, arguments: args = {}, _meta: { progressToken } = {} }: CallToolRequest['params'],
  { mcpReq }: ServerContext,
): Promise<CallToolResult> {
  if (!isOffered(name))
    throw new ProtocolError(ProtocolErrorCode.InvalidParams, `There is no tool ${JSON.stringify(name)}.`);
  let progress = 0;
  let stopReporting: (() => void) | undefined;
  function onWait(runIds: string[]) {
    if (progressToken === undefined) return;
    stopReporting ??= reportProgress(ctx.store, runIds, (message) =>
      mcpReq.notify({ method: 'notifications/progress', params: { progressToken, progress: ++progress, message } }),
    );
  }
  try {
    const { sessionKey } = await openSession();
    return asText(await callSessionTool(ctx, name, { sessionKey, args }, onWait));
  } catch (error) {
    if (error instanceof Refused) return { ...asText(error.refusal), isError: true };
    ctx.log.error({ err: error }, 'an MCP call failed');
    throw new ProtocolError(ProtocolErrorCode.InternalError, "The call failed inside Brood. See the gateway's log.");
  } finally {
    stopReporting?.();
  }
}

export async function serveMcp(ctx: RequestContext): Promise<undefined> {
  const { request, response, principal } = ctx;
  const { project } = parseOrRefuse(mcpQuery, request.query);
  // The caller's Idempotency-Key, if there is one, is for its tool call.
  const ownKey = () => ({ key: randomUUID(), chosen: false, keepMs: OPEN_SESSION_KEY_TTL_MS });
  const openSession = () =>
    askAdmission(ctx, { type: 'openClientSession', project }, ownKey()) as Promise<ClientSession>;
  // Nothing is kept under this id. It only tells apart the request ids of clients that share a token.
  if (isInitializeRequest(request.body)) response.set(SESSION_HEADER, randomUUID());
  const client = request.get(SESSION_HEADER);
  const nameOf = (id: RequestId | undefined) => JSON.stringify([principal.id, client ?? randomUUID(), id]);

  const server = new Server(
    { name: 'brood', version: manifest.version },
    { capabilities: { tools: {} }, instructions: INSTRUCTIONS, jsonSchemaValidator },
  );
  server.setRequestHandler('tools/list', async () => ({ tools: toolsFor(await openSession()) }));
  server.setRequestHandler('tools/call', ({ params }, context) => {
    const name = nameOf(context.mcpReq.id);
    calls.set(name, server);
    const signal = AbortSignal.any([ctx.signal, context.mcpReq.signal]);
    return callTool({ ...ctx, signal }, openSession, params, context).finally(() => calls.delete(name));
  });
  server.setNotificationHandler('notifications/cancelled', ({ params }) =>
    calls.get(nameOf(params.requestId))?.close(),
  );
  response.on('close', () => server.close());

  // Always a stream, whose keep-alive comments hold a long wait open through proxies.
  const handler = createMcpHandler(() => server, { responseMode: 'sse' });
  await toNodeHandler(handler)(request, response, request.body ?? null);
}
