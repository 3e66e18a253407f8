// Reset, archiving and removal.

import { groupCounters } from '../records/counters.ts';
import type { Run } from '../records/run.ts';
import { hasCheckout, pastLength, type Session, tombstoneKey } from '../records/session.ts';
import type { Change } from './change.ts';
import { cancelled, failOpenRuns } from './end-run.ts';

/** Ends a session's own runs. A root's children go on, but their results become undeliverable. */
function endOpenRuns(change: Change, session: Session, open: Run[], why: 'reset' | 'deleted'): void {
  const outcome = cancelled(`session_${why}`, `Its session was ${why}.`);
  change.saveSession(session, { pendingMarks: undefined });
  failOpenRuns(change, session, open, outcome, ({ spec }) => ({
    unmarked: true,
    descendants: spec.kind === 'child' ? 'stop' : 'abandon',
  }));
}

/** Starts a new incarnation with an empty context. `length` is that of the session's own transcript. */
export function resetSession(change: Change, session: Session, open: Run[], length: number): void {
  endOpenRuns(change, session, open, 'reset');
  const end = pastLength(session) + length;
  change.saveSession(session, {
    incarnation: change.newId(),
    historyFrom: end,
    contextFrom: end,
    taskTimeoutSeconds: undefined,
    harness: session.harness && {},
    notes: undefined,
    updatedAt: change.now,
  });
}

/** Time for the commands of a run that was just stopped to exit, before their worktree is saved. */
const COMMAND_EXIT_GRACE_MS = 2000;

/** Frees the session's key at once, and leaves its worktree and files to work items. */
export function deleteSession(change: Change, session: Session, open: Run[]): void {
  endOpenRuns(change, session, open, 'deleted');
  // A one-task session's tombstone is found by its key, and masks its archived record. Other keys can be reused.
  const key = tombstoneKey(session.archiveAfterMs === undefined ? change.newId() : session.key);
  const tombstone = { ...change.session(session), key, version: 0, remainsOf: session.key, updatedAt: change.now };
  change.removeSession(session);
  change.add({ type: 'dropTimer', kind: 'archive', id: session.key });
  change.saveSession(tombstone);
  change.add({ type: 'enqueue', kind: 'purge', id: key });
  if (session.worktree)
    change.add({ type: 'enqueue', kind: 'worktree', id: key, at: change.now + COMMAND_EXIT_GRACE_MS });
}

/** Drops a transcript that is safely in the archive. It becomes the session's past, so a later message simply goes on from it. */
export function archiveSession(change: Change, session: Session, length: number): void {
  const { transcriptId, past, attachmentsId } = session;
  change.add({ type: 'dropTranscript', transcriptId, length });
  if (attachmentsId) change.add({ type: 'detach', id: attachmentsId });
  if (hasCheckout(session)) change.add({ type: 'enqueue', kind: 'worktree', id: session.key });
  change.saveSession(session, {
    past: length > 0 ? [...past, { transcriptId, from: 0, to: length }] : past,
    transcriptId: change.newId(),
    attachmentsId: undefined,
    ended: undefined,
    archivedAt: change.now,
  });
}

export function forgetRun(change: Change, run: Run): void {
  for (const { id } of run.spec.accounts) change.add({ type: 'leaveAccount', accountId: id });
  change.add({ type: 'dropCounters', sessionKey: run.spec.sessionKey, only: groupCounters(run.id).total });
  change.removeRun(run);
}
