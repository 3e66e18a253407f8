// Reset and deletion.

import type { Run } from '../records/run.ts';
import { pastLength, type Session, tombstoneKey } from '../records/session.ts';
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

/** Frees the session's key at once, and leaves a tombstone, by which its worktree and its history are removed. */
export function deleteSession(change: Change, session: Session, open: Run[]): Session {
  endOpenRuns(change, session, open, 'deleted');
  const key = tombstoneKey(change.newId());
  const tombstone = { ...change.session(session), key, version: 0, remainsOf: session.key, updatedAt: change.now };
  change.removeSession(session);
  if (session.worktree)
    change.add({ type: 'enqueue', kind: 'worktree', id: key, at: change.now + COMMAND_EXIT_GRACE_MS });
  return change.saveSession(tombstone);
}
