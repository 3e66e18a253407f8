// A run in a managed worktree reads as ended only once its work is on the branch.
import type { Run } from '../records/run.ts';
import { type Ended, isEnded, type WorktreeReport } from '../records/run-state.ts';
import type { Session } from '../records/session.ts';
import { announceResult } from './announcements.ts';
import type { Change } from './change.ts';
import { requestWorktreeSync, scheduleFirstTurn } from './turn-queue.ts';

/** Time for an executor to hear that its run was cancelled, and to kill the commands that are still writing. */
const COMMANDS_STOP_MS = 500;

/** The checkout to save when a run of this session ends. A helper's work in its ancestor's is saved with the ancestor's. */
export function checkoutToSave({ worktree, place, ancestors }: Session): string | undefined {
  if (worktree) return worktree.status === 'ready' ? worktree.checkout.path : undefined;
  return place?.worktreeOf && !ancestors.includes(place.worktreeOf) ? place.root : undefined;
}

/**
 * For a run that is ending, before it leaves its turn. The session's next turn waits for the save, or its edits would
 * be committed half done. Work on a machine is fetched first, and placement then asks for it to be saved.
 */
export function requestSave(change: Change, session: Session, before: Run, ended: Ended): void {
  const { placement, turns, savingRunId } = change.session(session);
  const { id } = before;
  if (!savingRunId && (turns[0]?.runId ?? id) === id) change.saveSession(session, { savingRunId: id });
  if (placement?.machine.status === 'ready') {
    change.saveSession(session, { placement: { ...placement, unfetched: [...(placement.unfetched ?? []), id] } });
  } else {
    const mayBeWriting = ended.status === 'cancelled' && before.state.status === 'running';
    change.add({ type: 'enqueue', kind: 'save', id, at: mayBeWriting ? change.now + COMMANDS_STOP_MS : undefined });
  }
  if (placement) requestWorktreeSync(change, session);
}

/** Completes the result of a run whose worktree has been saved, and lets its session go on. */
export function finishSaving(
  change: Change,
  session: Session | undefined,
  run: Run,
  worktree: WorktreeReport | undefined,
): void {
  if (!isEnded(run.state) || !run.state.saving) return;
  change.saveRun(run, { state: { ...run.state, saving: undefined, checkoutPath: undefined, worktree } });
  announceResult(change, run);
  if (session?.savingRunId !== run.id) return;
  const { placement } = session;
  change.saveSession(session, { savingRunId: undefined });
  if (placement?.machine.status === 'ready') {
    change.saveSession(session, { placement: { ...placement, isBehind: true } });
    // At once, since the session's helpers may be sent back to the machine too.
    requestWorktreeSync(change, session);
  }
  scheduleFirstTurn(change, session);
}
