import { awaitsApproval, type Run } from '../records/run.ts';
import type { RunCode } from '../records/run-codes.ts';
import { type Ended, isEnded, type Outcome } from '../records/run-state.ts';
import type { Session } from '../records/session.ts';
import { announceResult, sendToChannel } from './announcements.ts';
import { withdrawAtEnd } from './approvals.ts';
import { chargeLostCall } from './budget.ts';
import type { Change } from './change.ts';
import { setStalledCall } from './provider-queues.ts';
import { checkoutToSave, requestSave } from './save-work.ts';
import { markStop } from './stop-marks.ts';
import { openToolJobs } from './tool-calls.ts';
import { leaveTurn, requestWorktreeSync, turnUnderWay } from './turn-queue.ts';

export interface EndOptions {
  /**
   * What becomes of its descendants when it does not end `done`. By default a child's are stopped, and a root run's go
   * on and hand their results to a new run. `abandon`: they go on, and their results are not delivered.
   */
  descendants?: 'stop' | 'handOn' | 'abandon';
  /** Its requester is being stopped too, so no result is delivered. */
  unannounced?: boolean;
  /** Its session's history ends here, so it needs no stop mark. */
  unmarked?: boolean;
}

/** Gives a run its one outcome, together with the pending delivery to its requester. Does nothing to a run that has one. */
export function endRun(change: Change, session: Session, run: Run, outcome: Outcome, options: EndOptions = {}): void {
  const before = change.run(run);
  if (isEnded(before.state)) return;
  const { spec } = run;
  const { descendants = spec.kind === 'child' ? 'stop' : 'handOn' } = options;
  // The session that asked for it learns this from its spawn's receipt.
  const unannounced = options.unannounced || (before.progress.undispatched && spec.requester.kind === 'session');
  const { open } = change.session(session);

  chargeLostCall(change, run);
  setStalledCall(change, run, undefined);
  if (awaitsApproval(before)) withdrawAtEnd(change, session, run, options);
  const hasStarted = before.progress.startedAt !== undefined;
  if (outcome.status !== 'done' && hasStarted && !options.unmarked) markStop(change, session, before, outcome);
  const state: Ended = { ...outcome, endedAt: change.now };
  if (outcome.status !== 'done' && descendants === 'handOn') state.handsOn = true;
  if (outcome.status !== 'done' && turnUnderWay(before)?.private) state.private = true;
  const checkoutPath = checkoutToSave(change.session(session));
  if (checkoutPath) {
    Object.assign(state, { saving: true, checkoutPath });
    requestSave(change, session, before, state);
  }
  change.saveRun(run, { state, ...(unannounced && { delivery: { status: 'not_required' } }) });
  if (before.state.status === 'waiting') change.add({ type: 'dropTimer', kind: 'wake', id: run.id });
  const spawner = spec.ancestors.at(-1);
  if (spec.slot && spawner) change.add({ type: 'count', sessionKey: spawner, counter: spec.slot, by: -1 });

  change.saveSession(session, { open: open.filter((id) => id !== run.id) });
  leaveTurn(change, session, run);

  if (outcome.status !== 'done') {
    // Mail may be waiting, or on its way from children.
    change.add({ type: 'setWakeThreshold', mailbox: run.id, weight: 1 });
    if (descendants === 'stop' && hasStarted) change.add({ type: 'enqueue', kind: 'stop', id: run.id });
    sendToChannel(change, session, 'progress', { runId: run.id, ...outcome });
  }
  for (const id of openToolJobs(before)) change.add({ type: 'enqueue', kind: 'toolJob', id });
  if (state.saving) return;
  requestWorktreeSync(change, session);
  announceResult(change, run);
}

/** Ends all of a session's unfinished runs, the last in the queue first, so that none is scheduled as the one before it leaves. */
export function failOpenRuns(
  change: Change,
  session: Session,
  open: Run[],
  outcome: Outcome,
  options?: (run: Run) => EndOptions,
): void {
  const position = (run: Run) => session.turns.findIndex(({ runId }) => runId === run.id);
  for (const run of open.toSorted((a, b) => position(b) - position(a)))
    endRun(change, session, run, outcome, options?.(run));
}

export const cancelled = (code: RunCode, error: string): Outcome => ({ status: 'cancelled', code, error });
export const failed = (code: RunCode, error: string): Outcome => ({ status: 'failed', code, error });

/** The code of a run whose message was withdrawn before it started. */
export const WITHDRAWN_CODE = 'withdrawn';

export const REVOKED = cancelled('revoked', "Its principal's access was revoked.");
