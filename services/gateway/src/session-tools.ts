import { isRefusal, refuse, type ToolReply } from '@brood/shared';
import { askAdmission, idempotencyOf } from './admission.ts';
import type { RequestContext } from './route.ts';

/** Beyond this a call returns as if its own time were up, and can be repeated. */
const MAX_WAIT_MS = 3600_000;

interface CallOptions {
  onWait?(runIds: string[]): void;
  /** A person can answer what a child that it spawns asks. */
  attended?: true;
  /** When its wait began, if it is being taken up again. */
  since?: number;
}

/** Calls a session tool as a session, and waits here for as long as the tool asks. */
export async function callSessionTool(
  ctx: RequestContext,
  name: string,
  body: unknown,
  { onWait, attended, since = ctx.store.now() }: CallOptions = {},
): Promise<object> {
  const { store, signal } = ctx;
  const idempotency = idempotencyOf(ctx, MAX_WAIT_MS);
  for (;;) {
    const giveUp = signal.aborted || store.now() >= since + MAX_WAIT_MS;
    const action = { type: 'callTool', name, body, since: giveUp ? 0 : since, attended } as const;
    const reply = (await askAdmission(ctx, action, idempotency)) as ToolReply;
    if ('result' in reply) return isRefusal(reply.result) ? refuse(reply.result) : reply.result;
    const { runIds, count, deadline } = reply.wait;
    onWait?.(runIds);
    await store.awaitRuns(runIds, count, Math.min(deadline, since + MAX_WAIT_MS) - store.now(), signal);
  }
}
