// MCP over streamable HTTP, in the 2026-07-28 revision and those before it. Each request gets a server of its own, so
// any gateway can take the next.

import { randomUUID } from 'node:crypto';
import { type ClientSession, parseOrRefuse, Refused } from '@brood/shared';
import { toNodeHandler } from '@modelcontextprotocol/node';
import {
  type CallToolRequest,
  type CallToolResult,
  CLIENT_CAPABILITIES_META_KEY,
  createMcpHandler,
  type InputRequiredResult,
  isInitializeRequest,
  isInputRequiredResult,
  isJSONRPCResponse,
  type JSONRPCMessage,
  ProtocolError,
  ProtocolErrorCode,
  type RequestId,
  Server,
  type ServerContext,
} from '@modelcontextprotocol/server';
import { AjvJsonSchemaValidator } from '@modelcontextprotocol/server/validators/ajv';
import manifest from '../../package.json' with { type: 'json' };
import { askAdmission, freshKey } from '../admission.ts';
import type { RequestContext } from '../route.ts';
import { callSessionTool } from '../session-tools.ts';
import { showsForms } from './forms.ts';
import { reportProgress } from './progress.ts';
import { pushForm, takeFormAnswer } from './push-form.ts';
import { mcpQuery } from './query.ts';
import { INSTRUCTIONS, isOffered, toolsFor } from './tools.ts';
import { type ClientWait, type Elicitation, waitForClient } from './waiting.ts';

const SESSION_HEADER = 'mcp-session-id';
/** Before 2026-07-28 a client states its capabilities once. Its session id remembers this one, for any gateway. */
const FORMS_MARK = '.forms';

/** The servers of the calls in progress. Before 2026-07-28 a cancellation is a separate request, matched here. */
const calls = new Map<string, Server>();

/** Each server would otherwise build one, which takes longer than the rest of its request. */
const jsonSchemaValidator = new AjvJsonSchemaValidator();

const asText = (value: object): CallToolResult => ({ content: [{ type: 'text', text: JSON.stringify(value) }] });

/** A repeat of these changes nothing, so they can be broken off for a form and taken up again. */
const onlyWaits = (name: string, { action }: Record<string, unknown>): boolean =>
  name === 'agents_wait' || (name === 'subagents' && action === 'wait');

function elicitationOf(ctx: RequestContext, server: Server, { mcpReq }: ServerContext): Elicitation | undefined {
  const envelope: Record<string, unknown> = mcpReq.envelope ?? {};
  if (showsForms(envelope[CLIENT_CAPABILITIES_META_KEY]))
    // The state only counts rounds, so a client gains nothing by forging it.
    return { answers: mcpReq.inputResponses ?? {}, rounds: Number(mcpReq.requestState() ?? 0) };
  if (!ctx.request.get(SESSION_HEADER)?.endsWith(FORMS_MARK)) return undefined;
  const send = (message: JSONRPCMessage) => server.transport?.send(message, { relatedRequestId: mcpReq.id });
  return { push: (approval) => pushForm(ctx, approval, send) };
}

async function callTool(
  ctx: RequestContext,
  openSession: () => Promise<ClientSession>,
  { name, arguments: args = {}, _meta: { progressToken } = {} }: CallToolRequest['params'],
  { mcpReq }: ServerContext,
  elicitation: Elicitation | undefined,
): Promise<CallToolResult | InputRequiredResult> {
  if (!isOffered(name))
    throw new ProtocolError(ProtocolErrorCode.InvalidParams, `There is no tool ${JSON.stringify(name)}.`);
  let progress = 0;
  let stopReporting: (() => void) | undefined;
  function report(runIds: string[]) {
    if (progressToken === undefined) return;
    stopReporting ??= reportProgress(ctx.store, runIds, (message) =>
      mcpReq.notify({ method: 'notifications/progress', params: { progressToken, progress: ++progress, message } }),
    );
  }
  try {
    const { sessionKey } = await openSession();
    const options = {
      since: ctx.store.now(),
      attended: elicitation && name === 'sessions_spawn' ? (true as const) : undefined,
    };
    const call: ClientWait['call'] = (signal, watch) =>
      callSessionTool(
        { ...ctx, signal },
        name,
        { sessionKey, args },
        {
          ...options,
          onWait(runIds) {
            report(runIds);
            watch(runIds);
          },
        },
      );
    if (onlyWaits(name, args)) {
      const result = await waitForClient(ctx, { sessionKey, call, elicitation });
      return isInputRequiredResult(result) ? result : asText(result);
    }
    return asText(
      await (name === 'sessions_send' ? waitForClient(ctx, { sessionKey, call }) : call(ctx.signal, () => {})),
    );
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
  if (isJSONRPCResponse(request.body)) {
    await takeFormAnswer(ctx, request.body);
    return void response.status(202).end();
  }
  const openSession = () =>
    askAdmission(ctx, { type: 'openClientSession', project }, freshKey()) as Promise<ClientSession>;
  // Nothing is kept under this id. It only tells apart the request ids of clients that share a token.
  if (isInitializeRequest(request.body))
    response.set(SESSION_HEADER, randomUUID() + (showsForms(request.body.params.capabilities) ? FORMS_MARK : ''));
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
    const ofCall = { ...ctx, signal: AbortSignal.any([ctx.signal, context.mcpReq.signal]) };
    const elicitation = elicitationOf(ofCall, server, context);
    return callTool(ofCall, openSession, params, context, elicitation).finally(() => calls.delete(name));
  });
  server.setNotificationHandler('notifications/cancelled', ({ params }) =>
    calls.get(nameOf(params.requestId))?.close(),
  );
  response.on('close', () => server.close());

  // Always a stream, whose keep-alive comments hold a long wait open through proxies.
  const handler = createMcpHandler(() => server, { responseMode: 'sse' });
  await toNodeHandler(handler)(request, response, request.body ?? null);
}
