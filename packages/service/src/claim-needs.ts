import { isDeepStrictEqual } from 'node:util';
import { type Blocked, type Need, needsOf, PassOn, type Run, type Session, updateProgress } from '@brood/shared';
import type { Claim, Store } from '@brood/store';

/** Passes claimed work on unless this process meets its needs. While no process does, `run` says what it waits for. */
export async function requireForClaim(store: Store, claim: Claim, needs: Need[], run?: Run): Promise<void> {
  const record = async (blocked: Blocked | undefined) => {
    if (!run || isDeepStrictEqual(run.progress.blocked, blocked)) return;
    await store.transact(async (change) => {
      const latest = await store.records.run(run.id);
      if (latest) updateProgress(change, latest, { blocked });
    }, claim);
  };
  try {
    await store.needs.require(claim.agenda, needs);
  } catch (error) {
    if (error instanceof PassOn) await record(error.blocked);
    throw error;
  }
  if (run?.progress.blocked) await record(undefined);
}

/** The same for a work item on a session's folders, which holds up the session's next turn or its result. */
export async function requireForSession(
  store: Store,
  claim: Claim,
  key: string,
  more: (session: Session) => Need[] = () => [],
) {
  const session = await store.records.session(key);
  if (!session) return undefined;
  const runId = session.savingRunId ?? session.turns[0]?.runId;
  const needs = [...needsOf('folder', store.folders.of(session)), ...more(session)];
  const run = runId === undefined ? undefined : await store.records.summary(runId);
  // A run that is under way waits for nothing, and one that waits for an executor is the executors' to describe.
  const isHeldUp =
    session.savingRunId ||
    session.hasStaleRefs ||
    session.worktree?.status !== 'ready' ||
    (session.placement && session.placement.machine.status !== 'ready');
  await requireForClaim(store, claim, needs, isHeldUp ? run : undefined);
  return session;
}
