// When work leaves Redis for the history database. The moves themselves are made by completion-announcer.
import { groupCounters } from '../records/counters.ts';
import { isFinal, type Run } from '../records/run.ts';
import { hasReusableKey, isPersistent, type Session } from '../records/session.ts';
import { type Change, retentionMs } from './change.ts';

/** Time for whoever waits for a result to read it from Redis, and for a record that was brought back to be used. */
export const MOVE_DELAY_MS = 1000;

/** Final, with no delivery pending. Only a retry can change it. */
export const isSettled = (run: Run): boolean => isFinal(run) && run.delivery.status !== 'pending';

type Writes = Pick<Change, 'runs' | 'sessions' | 'effects'>;

/** The sessions in which a change leaves something that may be ready to move. */
export function sessionsToMove({ runs, sessions, effects }: Writes): Set<string> {
  const keys = new Set<string>();
  for (const { before, after } of runs.values())
    if (after && after !== before && isSettled(after)) keys.add(after.spec.sessionKey);
  for (const { before, after } of sessions.values()) {
    if (!after || after === before) continue;
    const wasIdle = before.open.length === 0 && after.open.length === 0;
    if (wasIdle || after.contextFrom !== before.contextFrom) keys.add(after.key);
    if (after.remainsOf) keys.add(after.remainsOf);
  }
  for (const effect of effects) {
    if (effect.type === 'restoreRun') keys.add(effect.run.spec.sessionKey);
    else if (effect.type === 'restoreSession' || effect.type === 'putFile') keys.add(effect.session.key);
  }
  return keys;
}

/** The keys of the answers that a change records, and that will move. */
export function movingAnswers({ effects }: Writes): string[] {
  const keys: string[] = [];
  for (const effect of effects)
    if (effect.type === 'answer' && 'key' in effect.once && !effect.once.staysInRedis) keys.push(effect.once.key);
  return keys;
}

/** The keys that a change found unused both in Redis and in the database, and now uses. */
export function namesTaken(change: Writes): string[] {
  const names = movingAnswers(change);
  for (const { before } of change.sessions.values())
    if (before.version === 0 && hasReusableKey(before)) names.push(before.key);
  return names;
}

/** When an idle session counts as archived, if it ever does. */
export function archiveTimeOf({ now, config }: Change, session: Session): number | undefined {
  const idleMs = isPersistent(session) ? retentionMs(config) : session.archiveAfterMs;
  return idleMs === undefined ? undefined : Math.max(now, session.updatedAt + idleMs);
}

/** The counter that a run's own group of collectors leaves in its session. No collector can join once the run has ended. */
export const ownGroupCounter = (run: Run): string => groupCounters(run.id).total;

/** Removes from Redis a run that is safely in the history database. */
export function dropMovedRun(change: Change, run: Run): void {
  for (const { id } of run.spec.accounts) change.add({ type: 'leaveAccount', accountId: id });
  change.add({ type: 'dropCounters', sessionKey: run.spec.sessionKey, only: ownGroupCounter(run) });
  change.removeRun(run);
}
