// A session's queue of turns: the first in it is scheduled, and the others follow as it leaves.
import { type Run, treeIdOf } from '../records/run.ts';
import type { TurnState } from '../records/run-state.ts';
import type { QueuedTurn, Session } from '../records/session.ts';
import type { Change } from './change.ts';
import { appendPendingMarks } from './stop-marks.ts';

/**
 * The fair-queueing key, whose first word is the principal. Its outside spawns share one, and so do its outside
 * messages, or it could get ahead by opening many sessions. What a tree starts shares that tree's.
 */
export function flowOf(run: Run): string {
  const { requester, origin, authority } = run.spec;
  const { id } = authority.principal;
  if (requester.kind !== 'outside') return `${id} ${treeIdOf(run)}`;
  return origin === 'spawn' ? id : `${id} messages`;
}

/** A turn lasts while its tool calls wait, and while it changes executor. */
export function turnUnderWay({ state }: Run): TurnState | undefined {
  if (state.status === 'running') return state.turn;
  if (state.status === 'queued') return state.resumes;
  return state.status === 'waiting' && 'turn' in state.wait ? state.wait.turn : undefined;
}

/** Hands the first turn to the executors, or first asks for the worktree or machine that it needs. */
export function scheduleFirstTurn(change: Change, session: Session): void {
  const { turns, worktree, placement, lane, key, savingRunId, hasStaleRefs } = change.session(session);
  const [turn] = turns;
  if (!turn || turn.delayed || savingRunId) return;
  if (worktree && worktree.status !== 'ready') change.add({ type: 'enqueue', kind: 'worktree', id: key });
  else if (placement && (placement.machine.status !== 'ready' || placement.isBehind))
    change.add({ type: 'enqueue', kind: 'machine', id: key });
  else if (hasStaleRefs) change.add({ type: 'enqueue', kind: 'sync', id: key });
  else change.add({ type: 'schedule', turn, lane });
}

export function queueTurn(change: Change, session: Session, run: Run, { next = false } = {}): void {
  const { turns, worktree, placement } = change.session(session);
  const woken = run.progress.startedAt !== undefined;
  const turn: QueuedTurn = {
    runId: run.id,
    flow: flowOf(run),
    ...(woken ? { woken } : { priority: run.spec.priority }),
    ...(run.state.status === 'waiting' && { delayed: true }),
  };
  const overtaken = woken || next ? turns.findIndex((other, position) => position > 0 && (next || !other.woken)) : -1;
  change.saveSession(session, { turns: turns.toSpliced(overtaken < 0 ? turns.length : overtaken, 0, turn) });
  if (turns.length > 0) return;
  // Saving a child's work renews the refs of the worktrees above it.
  const isForResults = run.state.status === 'queued' && run.state.after?.for === 'results';
  if (worktree?.status === 'ready' && !placement && !isForResults) change.saveSession(session, { hasStaleRefs: true });
  scheduleFirstTurn(change, session);
}

/** A run's `startAt` has come. */
export function releaseDelayedTurn(change: Change, session: Session, run: Run): void {
  const { turns } = change.session(session);
  change.saveRun(run, { state: { status: 'queued' } });
  change.saveSession(session, {
    turns: turns.map((turn) => (turn.runId === run.id ? { ...turn, delayed: undefined } : turn)),
    updatedAt: change.now,
  });
  if (turns[0]?.runId === run.id) scheduleFirstTurn(change, session);
}

export function leaveTurn(change: Change, session: Session, run: Run): void {
  const { turns, lane } = change.session(session);
  change.saveSession(session, { turns: turns.filter(({ runId }) => runId !== run.id), updatedAt: change.now });
  if (turns[0]?.runId !== run.id) return;
  appendPendingMarks(change, session, run);
  change.add({ type: 'deschedule', run, lane });
  scheduleFirstTurn(change, session);
}

/** Schedules again a run that has kept its session's turn while it had no executor. */
export function rescheduleTurn(change: Change, session: Session, run: Run): void {
  const turn: QueuedTurn = { runId: run.id, flow: flowOf(run), woken: true };
  change.add({ type: 'schedule', turn, lane: session.lane });
}

/** Asks for a turn's commits in a managed worktree to be copied to its branch, from its machine if it is placed. */
export function requestWorktreeSync(change: Change, { machineOf, place }: Session): void {
  if (machineOf) change.add({ type: 'enqueue', kind: 'machine', id: machineOf });
  else if (place?.worktreeOf) change.add({ type: 'enqueue', kind: 'sync', id: place.worktreeOf });
}
