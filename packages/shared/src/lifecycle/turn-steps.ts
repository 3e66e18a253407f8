// A turn on an executor: its start, its steps, and its handover to another executor.
import { retryNotice } from '../prompt/retry.ts';
import { isPrivate, type Mail } from '../records/mail.ts';
import type { Run } from '../records/run.ts';
import type { Progress } from '../records/run-progress.ts';
import type { RunState, TurnState } from '../records/run-state.ts';
import type { Session } from '../records/session.ts';
import type { EntryBody } from '../records/transcript.ts';
import { withdrawMidCall } from './approvals.ts';
import { chargeLostCall } from './budget.ts';
import type { Change } from './change.ts';
import { endRun, failed } from './end-run.ts';
import { appendPendingMarks } from './stop-marks.ts';
import { rescheduleTurn } from './turn-queue.ts';

export type Running = Extract<RunState, { status: 'running' }>;

/** Enough that a run survives a bad day of unrelated crashes; few enough that one which causes them is stopped. */
const MAX_TAKEOVERS = 8;

export function runningState(change: Change, run: Run): Running {
  const { state } = change.run(run);
  if (state.status !== 'running') throw new Error(`run ${run.id} is ${state.status}, not running`);
  return state;
}

/** The turn's state with the time up to `until` counted in. */
export const turnStateAt = ({ turn, since }: Running, until: number): TurnState => ({
  ...turn,
  spentMs: turn.spentMs + Math.max(0, until - since),
});

/** Leaves a wait that is about to begin out of the turn's time. */
export function discountTime(change: Change, run: Run, ms: number): void {
  const state = runningState(change, run);
  change.saveRun(run, { state: { ...state, turn: { ...state.turn, spentMs: state.turn.spentMs - Math.ceil(ms) } } });
}

export function updateProgress(change: Change, run: Run, fields: Partial<Progress>): void {
  change.saveRun(run, { progress: { ...change.run(run).progress, ...fields } });
}

export function updateTurn(change: Change, run: Run, fields: Partial<TurnState>): void {
  const state = runningState(change, run);
  change.saveRun(run, { state: { ...state, turn: { ...state.turn, ...fields } } });
}

export function append(change: Change, session: Session, run: Run, body: EntryBody): void {
  const entry = { ...body, runId: run.id, at: change.now };
  change.add({ type: 'append', run, transcriptId: session.transcriptId, entry });
}

/** A finished model call or tool call: proof that the run is not what kills its executors. */
export function finishStep(change: Change, run: Run, { modelCalls = 0 } = {}): void {
  const state = runningState(change, run);
  const turn = { ...state.turn, modelCalls: state.turn.modelCalls + modelCalls };
  change.saveRun(run, { state: { ...state, turn, takeovers: 0 } });
  // A whole reply has taken the place of one that broke off.
  if (modelCalls > 0 && change.run(run).progress.cutReply) updateProgress(change, run, { cutReply: undefined });
}

/**
 * Starts or continues a turn on an executor that has just been given the run.
 * `lostAt` is when its last executor was last known to be alive, if that one died or failed.
 */
export function startTurn(change: Change, session: Session, run: Run, inbox: Mail[], lostAt?: number): void {
  const { state, spec, progress } = run;
  const [unanswered] = withdrawMidCall(change, run);
  const start = ({ background, ...turn }: TurnState, takeovers = lostAt === undefined ? 0 : 1) => {
    // They ran on its last executor.
    if (background) turn.lostCommands = [...(turn.lostCommands ?? []), ...background];
    change.saveRun(run, { state: { status: 'running', since: change.now, turn, takeovers } });
  };

  if (state.status === 'running') {
    if (state.takeovers >= MAX_TAKEOVERS) {
      const error = `It lost its executor ${MAX_TAKEOVERS + 1} times in a row before it finished a step. See the log of run-executor.`;
      endRun(change, session, run, failed('crash_loop', error));
      return;
    }
    chargeLostCall(change, run);
    // A wait for a person does not count, and its executor did not live to record this one.
    start(turnStateAt(state, unanswered?.createdAt ?? lostAt ?? change.now), state.takeovers + 1);
    return;
  }
  if (state.status !== 'queued') throw new Error(`run ${run.id} is ${state.status}, and cannot start a turn`);
  if (state.resumes) {
    const { cutShort: _, ...turn } = state.resumes;
    start(turn);
    return;
  }

  const unasked = state.after ? state.after.for === 'results' && !state.after.yielded : spec.origin === 'results';
  const continues = progress.startedAt === undefined ? spec.continues : undefined;
  const privateTurn = continues ? continues === 'private' : unasked && inbox.length > 0 && inbox.every(isPrivate);
  const asked = state.after?.for === 'results' && state.after.yielded;
  start({ spentMs: 0, modelCalls: 0, ...(asked && { asked }), ...(privateTurn && { private: true }) });
  appendPendingMarks(change, session, run);
  if (session.notes && !privateTurn) {
    for (const { sent, ...note } of session.notes) {
      append(change, session, run, { role: 'user', kind: 'notice', ...note });
      if (sent) change.add({ type: 'pendingChanged', run });
    }
    change.saveSession(session, { notes: undefined });
  }
  if (progress.startedAt !== undefined) return;
  updateProgress(change, run, { startedAt: change.now });
  if (continues) append(change, session, run, retryNotice(session, run));
  if (continues || spec.origin === 'results') return;
  const kind = spec.origin === 'spawn' ? 'task' : 'message';
  const { task: text, briefing: context, from, media } = spec;
  append(change, session, run, { role: 'user', kind, text, context, from, media });
}

/** Takes a running turn from its executor and queues it for another, on the same budget. */
export function handOver(change: Change, session: Session, run: Run, { cutShort }: { cutShort: boolean }): void {
  chargeLostCall(change, run);
  const resumes = { ...turnStateAt(runningState(change, run), change.now), ...(cutShort && { cutShort }) };
  change.saveRun(run, { state: { status: 'queued', resumes } });
  change.add({ type: 'deschedule', run, lane: session.lane });
  rescheduleTurn(change, session, run);
}
