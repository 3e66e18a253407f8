// A retry is a new run in the session of one that did not finish. It goes on from that one's transcript.
import type { Mail } from '../records/mail.ts';
import { isFinal, type Run, treeIdOf } from '../records/run.ts';
import type { RunSpec } from '../records/run-spec.ts';
import { isEnded } from '../records/run-state.ts';
import type { Session } from '../records/session.ts';
import { announceResult } from './announcements.ts';
import type { Change } from './change.ts';
import { openRun } from './create.ts';
import { updateProgress } from './turn-steps.ts';

export interface Retry extends Pick<RunSpec, 'authority' | 'accounts' | 'priority'> {
  /** The run that the result is delivered to, if any. */
  parent?: Run;
  /** Nobody is told how it ends. */
  quiet: boolean;
  /** The old run's inbox. */
  inbox: Mail[];
  /** The children whose results the old run never read. */
  unread: Run[];
}

/** Whether the transcript has the run's request, or for a run that receives results, any of those. */
export const hasBegun = ({ spec, progress }: Run): boolean =>
  spec.continues !== undefined || (spec.origin === 'results' ? progress.hasRead : progress.startedAt) !== undefined;

/** Picks, from the runs that its session controls, those whose results an ended run should have had. */
export function unreadResults(old: Run, inbox: Mail[], controlled: Run[]): Run[] {
  const posted = new Set(inbox.flatMap((mail) => (mail.kind === 'result' ? mail.runId : [])));
  return controlled.filter((child) => {
    const { spec, state, delivery } = child;
    const { requester } = spec;
    if (requester.kind !== 'session' || requester.incarnation !== old.spec.incarnation || !isEnded(state)) return false;
    if (posted.has(child.id)) return true;
    if (requester.runId !== old.id) {
      const wasHandedOn = requester.runId === undefined || treeIdOf(child) === treeIdOf(old);
      return old.spec.origin === 'results' && wasHandedOn && delivery.status === 'failed';
    }
    if (delivery.status === 'pending') return !isFinal(child);
    const wasStopped = state.status === 'cancelled' && state.code === 'ancestor_ended' && spec.groupId === undefined;
    return delivery.status === 'failed' || (wasStopped && delivery.status === 'not_required');
  });
}

/** Makes the retry the requester of these children, and has their results sent to it. */
function adoptResults(change: Change, old: Run, retry: Run, { inbox, unread }: Retry): void {
  // A result that comes now is among neither the mail nor the children that were read.
  change.add({ type: 'expectMail', mailbox: old.id, count: inbox.length });
  const kept = inbox.filter((mail) => !('runId' in mail));
  if (kept.length < inbox.length) change.add({ type: 'consume', mailbox: old.id, read: inbox, kept });
  const { sessionKey, incarnation } = retry.spec;
  const requester = { kind: 'session', sessionKey, incarnation, runId: retry.id } as const;
  for (const child of unread) {
    const adopted = change.saveRun(child, { spec: { ...child.spec, requester }, delivery: { status: 'pending' } });
    if (isFinal(adopted)) announceResult(change, adopted);
  }
}

/** Admits the retry of an ended run. */
export function openRetry(change: Change, session: Session, old: Run, retry: Retry): Run {
  const { parent, unread: _unread, inbox: _inbox, ...chosen } = retry;
  // What is left out here, `openRun` decides anew.
  const { first: _first, createdAt, timeoutSeconds: _timeout, collecting: _collecting, ...spec } = old.spec;
  const { hops, participants, yieldNote, structured, startedAt } = old.progress;
  const wasPrivate = startedAt === undefined ? spec.continues === 'private' : isEnded(old.state) && old.state.private;
  const run = openRun(change, session, {
    ...spec,
    ...chosen,
    ...(parent &&
      spec.requester.kind === 'session' && {
        requester: { ...spec.requester, runId: parent.id },
        lineage: [...parent.spec.lineage, parent.id],
      }),
    retryOf: old.id,
    firstAttempt: spec.firstAttempt ?? { id: old.id, createdAt },
    continues: hasBegun(old) ? (wasPrivate ? 'private' : 'public') : undefined,
    progress: {
      hops,
      participants,
      yieldNote,
      structured: structured && 'value' in structured ? structured : undefined,
    },
  });
  updateProgress(change, old, { retriedBy: run.id });
  adoptResults(change, old, run, retry);
  // A new version makes the parent's turn read its outstanding results again.
  if (parent) change.saveRun(parent);
  return run;
}
