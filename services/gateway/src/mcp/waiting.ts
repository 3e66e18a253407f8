// A client's wait for its children, during which their requests are put to its person, or else reported.
import { setTimeout as sleep } from 'node:timers/promises';
import { type ApprovalView, abridge, isRecord } from '@brood/shared';
import { bodyOf, headingOf } from '@brood/shared/approval-wording';
import { inputRequired } from '@modelcontextprotocol/server';
import type { RequestContext } from '../route.ts';
import { decideByForm, fitsForm, formFor } from './forms.ts';

const POLL_MS = 500;
/** A wait that finds a request already pending lasts this long, so that a caller who repeats it does not spin. */
const KNOWN_REQUEST_WAIT_MS = 5000;
/** The SDK's client gives up on a call after ten rounds. */
const MAX_ROUNDS = 8;
const READ_REQUESTS = 100;
const LISTED_REQUESTS = 10;
const LISTED_CHARS = 500;

const HOW_TO_ANSWER =
  'These sub-agents cannot go on until a person decides, and you cannot decide for them. Tell your user what is waiting. They answer in the inbox of Brood’s dashboard, or in a terminal of their own, where `brood approvals` says how. Then wait again.';

/** How a client is shown a form: on the call's stream, or from 2026-07-28 on as the call's result, after which it calls again. */
export type Elicitation =
  { push(approval: ApprovalView): Promise<void> } | { answers: Record<string, unknown>; rounds: number };

export interface ClientWait {
  sessionKey: string;
  /** Makes the call. Once `signal` aborts, it returns as if its time were up. */
  call(signal: AbortSignal, onWait: (runIds: string[]) => void): Promise<object>;
  elicitation?: Elicitation;
}

async function pendingIn({ store, principal }: RequestContext, sessionKey: string): Promise<ApprovalView[]> {
  return (await store.approvals.page(principal, { sessionKey, limit: READ_REQUESTS })).approvals;
}

function withPending(result: object, pending: ApprovalView[]): object {
  if (pending.length === 0) return result;
  const requests = pending.slice(0, LISTED_REQUESTS).map((approval) => ({
    id: approval.id,
    runId: approval.runId,
    request: `${headingOf(approval)} ${abridge(bodyOf(approval), LISTED_CHARS)}`,
  }));
  const timedOut = isRecord(result) && result.reason === 'timeout';
  const omitted = pending.length - requests.length || undefined;
  return {
    ...result,
    ...(timedOut && { reason: 'attention' }),
    waitingForPerson: { note: HOW_TO_ANSWER, requests, omitted },
  };
}

/** Makes the call, and ends its wait early for a request that `endsWait` picks. */
async function callUntil(
  ctx: RequestContext,
  { sessionKey, call }: ClientWait,
  endsWait: (approval: ApprovalView, awaited: string[]) => boolean,
): Promise<object> {
  const over = new AbortController();
  const signal = AbortSignal.any([ctx.signal, over.signal]);
  let awaited: string[] | undefined;
  async function watch() {
    while (!(await pendingIn(ctx, sessionKey)).some((approval) => endsWait(approval, awaited ?? [])))
      await sleep(POLL_MS, undefined, { signal });
    over.abort();
  }
  function onWait(runIds: string[]) {
    // If it fails, the wait runs out, and what is pending is read again.
    if (!awaited) watch().catch(() => {});
    awaited = runIds;
  }
  return call(signal, onWait).finally(() => over.abort());
}

/** Resolves to the call's result, or to a form that the client is to show before it calls again. */
export async function waitForClient(ctx: RequestContext, wait: ClientWait): Promise<object> {
  const { store, signal } = ctx;
  const { sessionKey, elicitation } = wait;
  const since = store.now();
  const shown = new Set<string>();
  let mayShow = elicitation !== undefined;
  if (elicitation && 'answers' in elicitation) {
    mayShow = elicitation.rounds < MAX_ROUNDS;
    // Each round shows one form.
    const [answer] = Object.entries(elicitation.answers);
    if (answer) await decideByForm(ctx, ...answer);
    if (answer) shown.add(answer[0]);
  }
  const isShowable = (approval: ApprovalView) => mayShow && fitsForm(approval);
  const endsWait = (approval: ApprovalView, awaited: string[]) =>
    isShowable(approval) ||
    (approval.chain.some(({ runId }) => awaited.includes(runId)) &&
      (approval.createdAt >= since || shown.has(approval.id) || store.now() >= since + KNOWN_REQUEST_WAIT_MS));

  for (let result: object | undefined; ; ) {
    const pending = await pendingIn(ctx, sessionKey);
    // Whoever has closed one form does not want the next.
    if (signal.aborted || pending.some(({ id }) => shown.has(id))) mayShow = false;
    const next = pending.find(isShowable);
    if (next && elicitation) {
      if ('answers' in elicitation) {
        const inputRequests = { [next.id]: inputRequired.elicit(formFor(next)) };
        return inputRequired({ inputRequests, requestState: String(elicitation.rounds + 1) });
      }
      shown.add(next.id);
      await elicitation.push(next);
      result = undefined;
    } else if (result) return withPending(result, pending);
    else result = await callUntil(ctx, wait, endsWait);
  }
}
