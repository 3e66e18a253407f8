// Decides the commit that erases one run or one session.
import {
  type Change,
  deliveryQueueMarks,
  type Erasure,
  eraseFromSession,
  eraseRecord,
  eraseSession,
  firstAttemptId,
  isEnded,
  type Run,
  type Session,
} from '@brood/shared';
import type { Store } from '@brood/store';

export async function removeSession(
  store: Store,
  change: Change,
  erasure: Erasure,
  key: string,
  session: Session | undefined,
): Promise<void> {
  eraseSession(change, erasure, key, session, await store.records.runs(session?.open ?? []));
}

/** `session` is the run's, as it was before this change. */
export async function removeRecord(store: Store, change: Change, erasure: Erasure, run: Run, session?: Session) {
  const { requester, createdAt } = run.spec;
  const isAwaiting =
    requester.kind === 'session' &&
    run.delivery.status === 'pending' &&
    !(await store.erasures.marks(erasure.id).cover([requester.sessionKey], createdAt));
  eraseRecord(change, erasure, session, run, isAwaiting);
}

/** Whether the session was made for this run, and has had no other task or message. */
async function hasSessionToItself(store: Store, run: Run, session: Session): Promise<boolean> {
  const { sessionKey, incarnation, firstAttempt, createdAt } = run.spec;
  if (incarnation !== session.incarnation || (firstAttempt?.createdAt ?? createdAt) !== session.createdAt) return false;
  const isOther = (other: Run) => firstAttemptId(other) !== firstAttemptId(run) && other.spec.origin !== 'results';
  for await (const ids of store.erased.work.runsOfSession(sessionKey))
    if ((await store.records.summaries(ids)).some(isOther)) return false;
  return true;
}

export async function removeRun(store: Store, change: Change, erasure: Erasure, run: Run): Promise<void> {
  const session = await store.records.session(run.spec.sessionKey);
  if (session && (await hasSessionToItself(store, run, session))) {
    // The run that it is given must be the one that is emptied, whatever has been committed since that was read.
    const others = await store.records.runs(session.open.filter((id) => id !== run.id));
    eraseSession(change, erasure, session.key, session, isEnded(run.state) ? others : [run, ...others]);
  } else eraseFromSession(change, erasure, run);
  await removeRecord(store, change, erasure, run, session);
  // Its requests for approval went to where the results of the runs above it go.
  const marks = (await store.records.summaries(run.spec.lineage)).flatMap(deliveryQueueMarks);
  change.add({ type: 'noteErased', erasureId: erasure.id, marks });
}
