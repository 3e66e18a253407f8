// How a turn ends in a wait, and how a wait ends.

import {
  isAnswerToCall,
  type Mail,
  type Mailbox,
  outstandingResults,
  totalWeight,
  URGENT_WEIGHT,
} from '../records/mail.ts';
import { awaitsApproval, type Run } from '../records/run.ts';
import type { MidTurnWait, ParkReason, ProviderWait, Wait } from '../records/run-state.ts';
import type { Session } from '../records/session.ts';
import type { CallWait } from '../records/tool-call.ts';
import { abridge } from '../text.ts';
import { announcePause, postReply } from './announcements.ts';
import { chargeLostCall } from './budget.ts';
import type { Change } from './change.ts';
import { endRun } from './end-run.ts';
import { hasOutstandingResults } from './tool-calls.ts';
import { leaveTurn, queueTurn, releaseDelayedTurn, requestWorktreeSync, rescheduleTurn } from './turn-queue.ts';
import { runningState, turnStateAt, updateProgress } from './turn-steps.ts';

const HISTORY_POLL_MS = 2000;
/** Lists of runs hold it. The transcript has all of it. */
const MAX_QUESTION_CHARS = 2000;
const DEFAULT_WAITING_REPLY = 'I have delegated this and will reply when the results are in.';

/** The inbox weight at which a wait is over. */
function wakeThresholdOf(wait: Wait): number {
  if (wait.for !== 'results') return URGENT_WEIGHT;
  return wait.until === 'all' ? wait.results : 1;
}

/** `weight` is that of the run's mail, and `pending` how many results are still to come. */
const isOver = (wait: Wait, weight: number, pending: number): boolean =>
  wait.for === 'results' && wait.until === 'all'
    ? pending === 0 || weight >= URGENT_WEIGHT
    : weight >= wakeThresholdOf(wait);

/** Ends the turn, so that the session's other runs can take theirs. */
function wait(change: Change, session: Session, run: Run, wait: Exclude<Wait, MidTurnWait>): void {
  change.saveRun(run, { state: { status: 'waiting', wait } });
  change.add({ type: 'setWakeThreshold', mailbox: run.id, weight: wakeThresholdOf(wait) });
  if (wait.for === 'message') change.add({ type: 'enqueue', kind: 'wake', id: run.id, at: wait.deadline });
  leaveTurn(change, session, run);
  requestWorktreeSync(change, session);
}

/** Frees the run's slot in the middle of its turn. It keeps its session's turn, and is woken by `wakeAt` at the latest. */
export function park(change: Change, session: Session, run: Run, reason: ParkReason, wakeAt: number): void {
  const turn = turnStateAt(runningState(change, run), change.now);
  change.saveRun(run, { state: { status: 'waiting', wait: { ...reason, turn } } });
  change.add({ type: 'enqueue', kind: 'wake', id: run.id, at: wakeAt });
  change.add({ type: 'deschedule', run, lane: session.lane });
}

/** Parks a run that needs something from the history database, which is not available. */
export function waitForHistory(change: Change, session: Session, run: Run): void {
  chargeLostCall(change, run);
  park(change, session, run, { for: 'history' }, change.now + HISTORY_POLL_MS);
}

/** Tells the people in a root run's conversation that it is waiting, unless it has replied already. */
function acknowledge(change: Change, session: Session, run: Run, acknowledgment?: string): void {
  const { spec, progress } = change.run(run);
  const interactive = spec.kind === 'root' && spec.origin === 'message' && spec.requester.kind === 'outside';
  if (!interactive) return;
  const due = !runningState(change, run).turn.replied && (acknowledgment !== undefined || !progress.acknowledged);
  if (due) postReply(change, session, run, acknowledgment ?? DEFAULT_WAITING_REPLY, 'direct');
  updateProgress(change, run, { acknowledged: true });
}

export interface YieldOptions {
  /** What the model said in the reply that yields. */
  text: string;
  note?: string;
  acknowledgment?: string;
}

type ResultsWait = Extract<Wait, { for: 'results' }>;

/** The wait would end as soon as it began, and no other run is waiting for the session's turn. */
export const canSkipWait = (session: Session, awaited: ResultsWait, { inbox, pending }: Mailbox): boolean =>
  isOver(awaited, totalWeight(inbox), pending) && session.turns.length === 1;

/**
 * With `staysOn`, the turn ends but the run keeps its executor, which starts the next one. That spares it a wake,
 * without which a quick child's round trip takes a quarter longer (docs/performance.md).
 */
export function yieldForResults(
  change: Change,
  session: Session,
  run: Run,
  awaited: ResultsWait,
  options: YieldOptions & { staysOn: boolean },
): void {
  if (options.text) postReply(change, session, run, options.text, 'interim');
  acknowledge(change, session, run, options.acknowledgment);
  updateProgress(change, run, { yieldNote: options.note });
  if (options.staysOn) {
    change.saveRun(run, { state: { status: 'queued', after: awaited } });
    requestWorktreeSync(change, session);
  } else wait(change, session, run, awaited);
}

/** The run would have nothing to do without the message in its inbox, so that can no longer be withdrawn. */
export function goOnForMessage(change: Change, run: Run): void {
  updateProgress(change, run, { goesOnForMessage: true });
  change.add({ type: 'pendingChanged', run });
}

/** Pauses a child until someone continues it. A message already in its inbox does that, with no notice sent. */
export function pause(change: Change, session: Session, run: Run, inbox: Mail[], options: YieldOptions): void {
  if (options.text) postReply(change, session, run, options.text, 'interim');
  updateProgress(change, run, { yieldNote: options.note });
  const deadline = change.now + change.agent(session.agentId).subagents.maxPauseSeconds * 1000;
  const question = abridge(options.acknowledgment || options.text, MAX_QUESTION_CHARS) || undefined;
  wait(change, session, run, { for: 'message', deadline, question });
  change.add({ type: 'expectMail', mailbox: run.id, count: inbox.length });
  if (inbox.some((mail) => mail.kind === 'message')) {
    goOnForMessage(change, run);
    wake(change, session, run);
  } else announcePause(change, run, options.acknowledgment);
}

/** `seen` is the mail that the calls knew of when they chose to wait, which must not wake them again. */
export function waitForCalls(change: Change, session: Session, run: Run, waits: CallWait[], seen: Mail[]): void {
  const ignored = seen.filter((mail) => mail.kind !== 'result' && !isAnswerToCall(mail));
  const deadline = Math.min(...waits.map((one) => one.deadline));
  park(change, session, run, { for: 'calls', deadline }, deadline);
  change.add({ type: 'setWakeThreshold', mailbox: run.id, weight: totalWeight(ignored) + URGENT_WEIGHT });
  for (const { runIds, count } of waits) change.add({ type: 'awaitRuns', runId: run.id, runIds, count });
}

/** Nothing more is on its way to the run, so an answer would end it. */
export const wouldFinish = (run: Run, mailbox: Mailbox): boolean =>
  mailbox.inbox.length === 0 && !hasOutstandingResults(run, mailbox);

/** The model has answered and called no tool. The run is done, unless more is on its way to it. */
export function concludeTurn(change: Change, session: Session, run: Run, mailbox: Mailbox, text: string): void {
  const { inbox } = mailbox;
  const { progress } = change.run(run);
  const finished = wouldFinish(change.run(run), mailbox);
  updateProgress(change, run, { answer: text || progress.answer, draft: undefined });
  if (text) postReply(change, session, run, text, finished ? 'final' : 'interim');
  if (finished) {
    change.add({ type: 'expectMail', mailbox: run.id, count: 0 });
    change.add({ type: 'expectNoPendingResults', runId: run.id });
    endRun(change, session, run, { status: 'done' });
    return;
  }
  // A message that came during the last call steers this same turn.
  if (!runningState(change, run).turn.private && inbox.some((mail) => mail.kind === 'message')) {
    goOnForMessage(change, run);
    return;
  }
  acknowledge(change, session, run);
  wait(change, session, run, { for: 'results', until: 'any', yielded: false, results: outstandingResults(mailbox) });
}

export function wake(change: Change, session: Session, run: Run): void {
  const { state } = change.run(run);
  // A message does not bring a start forward. It is read with the task.
  if (state.status !== 'waiting' || state.wait.for === 'start') return;
  change.add({ type: 'clearWakeThreshold', mailbox: run.id });
  if (state.wait.for !== 'results') change.add({ type: 'dropTimer', kind: 'wake', id: run.id });
  if ('turn' in state.wait) {
    change.saveRun(run, { state: { status: 'queued', resumes: state.wait.turn } });
    rescheduleTurn(change, session, run);
  } else {
    queueTurn(change, session, change.saveRun(run, { state: { status: 'queued', after: state.wait } }));
  }
}

/**
 * Wakes a run to probe a provider that refuses every call. That happens ahead of the probe's time, and again for each
 * probe, so the run would otherwise be shown as queued for much of its wait.
 */
export function wakeToProbe(change: Change, session: Session, run: Run, wait: ProviderWait & MidTurnWait): void {
  const { turn, ...probes } = wait;
  wake(change, session, run);
  change.saveRun(run, { state: { status: 'queued', resumes: turn, probes } });
}

/** A run that waits on its executor notices the decision by itself. */
export function wakeIfDecided(change: Change, session: Session, run: Run): void {
  if (!awaitsApproval(change.run(run))) wake(change, session, run);
}

/** Wakes or times out a waiting run, if its wake threshold or its deadline has been reached. */
export function reviewWait(change: Change, session: Session, run: Run, weight: number, pending: number): void {
  if (run.state.status !== 'waiting') return;
  const { wait } = run.state;
  if (wait.for === 'start') {
    if (change.now >= wait.deadline) releaseDelayedTurn(change, session, run);
    else change.add({ type: 'enqueue', kind: 'wake', id: run.id, at: wait.deadline });
    return;
  }
  // A parked run checks its own condition, and parks again if it was woken too early.
  if ('turn' in wait || isOver(wait, weight, pending)) {
    wake(change, session, run);
  } else if (wait.for === 'message' && change.now < wait.deadline) {
    change.add({ type: 'enqueue', kind: 'wake', id: run.id, at: wait.deadline });
  } else if (wait.for === 'message') {
    const { maxPauseSeconds } = change.agent(session.agentId).subagents;
    const error = `It was paused, and nobody continued it within ${maxPauseSeconds} s.`;
    endRun(change, session, run, { status: 'timeout', code: 'pause_timeout', error });
  }
}
