// Elicitation before 2026-07-28: a request on the call's stream, whose answer is a POST that may reach any gateway.
// The request's id names the approval, so that gateway can decide, and the one that waits sees it in the store.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { type ApprovalView, ignoring } from '@brood/shared';
import type { JSONRPCMessage, JSONRPCResponse } from '@modelcontextprotocol/server';
import type { RequestContext } from '../route.ts';
import { decideByForm, formFor } from './forms.ts';

/** How soon a form that was answered elsewhere is taken down. */
const POLL_MS = 500;
/** It ends the wait for a form whose closing another gateway was told of. */
const MAX_OPEN_MS = 600_000;

/** The forms that this gateway waits for, by their requests' ids. */
const openForms = new Map<string, AbortController>();

/** Resolves once the form has been answered or closed, or its request has been settled in some other way. */
export async function pushForm(
  { store, signal }: RequestContext,
  approval: ApprovalView,
  send: (message: JSONRPCMessage) => Promise<void> | undefined,
): Promise<void> {
  const id = `${approval.id} ${randomUUID()}`;
  const answered = new AbortController();
  const over = AbortSignal.any([signal, answered.signal]);
  const deadline = store.now() + MAX_OPEN_MS;
  const isPending = async () => {
    const found = await store.approvals.find(approval.id);
    return found !== undefined && !found.approval.outcome;
  };
  openForms.set(id, answered);
  try {
    await send({ jsonrpc: '2.0', id, method: 'elicitation/create', params: formFor(approval) });
    while (!over.aborted && store.now() < deadline && (await isPending()))
      await sleep(POLL_MS, undefined, { signal: over }).catch(ignoring('ABORT_ERR'));
    if (!over.aborted) await send({ jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId: id } });
  } finally {
    openForms.delete(id);
  }
}

/** It counts even if the call that asked has ended, as when the client gave up on that. */
export async function takeFormAnswer(ctx: RequestContext, response: JSONRPCResponse): Promise<void> {
  const id = String(response.id);
  const [approvalId = ''] = id.split(' ');
  if ('result' in response) await decideByForm(ctx, approvalId, response.result);
  openForms.get(id)?.abort();
}
