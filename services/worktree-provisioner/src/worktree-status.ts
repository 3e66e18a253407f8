// Records the status of a session's worktree in a change.
import {
  type Change,
  type CreatedWorktree,
  createdWorktree,
  DAY_MS,
  type Session,
  scheduleFirstTurn,
} from '@brood/shared';
import type { Worktree } from './git/index.ts';

export const idleMsOf = ({ config }: Pick<Change, 'config'>): number => config.worktrees.idleDays * DAY_MS;

export function scheduleReconcile(change: Change, { key }: Session, at?: number): void {
  change.add({ type: 'enqueue', kind: 'worktree', id: key, at });
}

/** A requested removal or restore (`order`) stays on record until it is done or has failed. */
export function recordStatus(change: Change, session: Session, next: CreatedWorktree): void {
  const before = createdWorktree(session);
  const fulfilled = before?.order === (next.status === 'ready' ? 'restore' : next.status === 'removed' && 'remove');
  const order = fulfilled || next.error ? undefined : before?.order;
  const restoredAt = fulfilled && next.status === 'ready' ? change.now : before?.restoredAt;
  change.saveSession(session, {
    worktree: { setup: session.worktree?.setup, snapshot: before?.snapshot, ...next, order, restoredAt },
  });
  if (order && next.status !== 'removing') scheduleReconcile(change, session);
}

/** Lets the session's turns go ahead in the checkout. `error` is why it was not removed. */
export function recordReady(change: Change, session: Session, checkout: Worktree, error?: string): void {
  const { path: root, cwd, readable, writable, shortfall } = checkout;
  const source = session.worktree?.status === 'requested' ? session.worktree.request.source : undefined;
  const project = source && 'cwd' in source ? source.project : session.place?.project;
  if (source && shortfall) {
    const note = { text: shortfall, from: 'worktree-provisioner' };
    change.saveSession(session, { notes: [...(session.notes ?? []), note] });
  }
  recordStatus(change, session, { status: 'ready', checkout, error });
  change.saveSession(session, { place: { root, cwd, readable, writable, worktreeOf: session.key, project } });
  scheduleFirstTurn(change, session);
  // Its run has ended already, so no save will take away the empty branch.
  if (source && session.turns.length === 0) change.add({ type: 'enqueue', kind: 'sync', id: session.key });
  // Its run may have been cancelled, and the session discarded, while it was being made.
  const delayMs = session.turns.length === 0 && !error ? 0 : Math.min(DAY_MS, idleMsOf(change));
  scheduleReconcile(change, session, change.now + delayMs);
}
