// A worktree's stored diff is that of its last turn. While a run is at work in it, the provisioner is asked for a new one.
import { setTimeout as sleep } from 'node:timers/promises';
import type { LiveDiff, Session, WorktreeDiff } from '@brood/shared';
import type { RequestContext } from './route.ts';

const POLL_MS = 50;
/** Well within what the client and the dashboard wait for an answer. */
export const DIFF_TIMEOUT_MS = 15_000;

async function readLive({ store, signal }: RequestContext, session: Session, deadline: number): Promise<LiveDiff> {
  const askedAt = store.now();
  let askedAfter: number | undefined;
  while (store.now() < deadline && !signal.aborted && store.fleet.replicasOf('worktree-provisioner') > 0) {
    const live = await store.files.liveDiff(session);
    if (live && live.at >= askedAt) return live;
    // A reading that began too early, if only by another process's clock, is asked for again.
    if (askedAfter !== (live?.at ?? 0))
      await store.transact(async (change) => change.add({ type: 'enqueue', kind: 'diff', id: session.key }));
    askedAfter = live?.at ?? 0;
    await sleep(POLL_MS);
  }
  return { at: askedAt, error: 'worktree-provisioner has not read the checkout yet.' };
}

export async function currentDiff(
  ctx: RequestContext,
  session: Session | undefined,
  deadline = ctx.store.now() + DIFF_TIMEOUT_MS,
): Promise<WorktreeDiff> {
  const { files, indexes } = ctx.store;
  if (session?.worktree?.status !== 'ready') return files.diff(session);
  // Its helpers work in it too.
  const isInUse = session.open.length > 0 || session.savingRunId || (await indexes.hasWorkBelow(session.key));
  if (!isInUse) return files.diff(session);
  if (session.placement) return { ...(await files.diff(session)), outdated: 'Its work is on another machine.' };
  const live = await readLive(ctx, session, deadline);
  return 'diff' in live ? live.diff : { ...(await files.diff(session)), outdated: live.error };
}
