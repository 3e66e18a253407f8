import type { Blocked, Progress } from './run-progress.ts';
import type { Account, OutsideRequester, RunSpec } from './run-spec.ts';
import { isEnded, type ParkReason, type RunState, type Wait } from './run-state.ts';

export interface Delivery {
  status: 'not_required' | 'pending' | 'delivered' | 'failed';
  /** Why it failed, or why it is still pending. */
  error?: string;
  /** Kept from its first failed attempt at a queue or a webhook. */
  attempts?: DeliveryAttempts;
}

export interface DeliveryAttempts {
  count: number;
  /** The last few, oldest first. One that has no `error` was accepted. */
  latest: { at: number; error?: string }[];
}

export interface Run {
  id: string;
  /** Counts commits; 0 before the first. */
  version: number;
  spec: RunSpec;
  state: RunState;
  progress: Progress;
  delivery: Delivery;
  /** This copy was read from the history database. */
  inHistory?: true;
}

export const isRunId = (text: string): boolean => /^[0-9a-f-]{36}$/.test(text);

/** Ended, with nothing left to add to its result. */
export const isFinal = ({ state }: Run): boolean => isEnded(state) && !state.saving;

/** The status that callers and models are shown. Until its work is on its branch, a run that has ended is `running`. */
export function shownStatus(run: Run): Run['state']['status'] {
  if (shownWait(run)) return 'waiting';
  return isEnded(run.state) && run.state.saving ? 'running' : run.state.status;
}

/** Also while it keeps its executor for the wait, or has been woken only to find that it must go on waiting. */
export const awaitsApproval = ({ progress }: Run): boolean => progress.approvalDeadline !== undefined;

/** What callers and models are told that it waits for. Its stored state may be `queued` or `running` meanwhile. */
export function shownWait(run: Run): Wait | ParkReason | Blocked | undefined {
  const { state, progress } = run;
  if (state.status === 'waiting') return state.wait;
  if (progress.approvalDeadline !== undefined) return { for: 'approval', deadline: progress.approvalDeadline };
  if (progress.blocked && !isFinal(run)) return progress.blocked;
  return state.status === 'queued' ? state.probes : undefined;
}

export const WAITING_FOR = [
  'start',
  'results',
  'message',
  'calls',
  'approval',
  'provider',
  'budget',
  'history',
  'machine',
  'folder',
  'configuration',
] as const;
export type WaitingFor = (typeof WAITING_FOR)[number];

export const waitingForOf = (run: Run): WaitingFor | undefined => shownWait(run)?.for;

/** Its queue or webhook has not taken its result, and Brood keeps trying. */
export const isDeliveryStuck = ({ delivery }: Run): boolean =>
  delivery.status === 'pending' && delivery.error !== undefined;

export const isPaused = ({ state }: Run): boolean => state.status === 'waiting' && state.wait.for === 'message';

export const outsideRequesterOf = ({ spec: { requester } }: Run): OutsideRequester | undefined =>
  requester.kind === 'outside' ? requester : undefined;

/** The sessions that may steer and cancel it. */
export function controllersOf({ spec: { ancestors, requester } }: Run): string[] {
  const outsideTree = requester.kind === 'session' && !ancestors.includes(requester.sessionKey);
  return outsideTree ? [...ancestors, requester.sessionKey] : ancestors;
}

/** The id that a run shares with its retries. */
export const firstAttemptId = ({ id, spec }: Run): string => spec.firstAttempt?.id ?? id;

/** The account that begins at this run, if one does. A retry has that of its first attempt. */
export function ownAccount(run: Run): Account | undefined {
  const account = run.spec.accounts.at(-1);
  return account?.id === firstAttemptId(run) ? account : undefined;
}

/** From when it could have started. */
export const dueAtOf = ({ spec: { createdAt, startAt = 0 } }: Run): number => Math.max(createdAt, startAt);

export const treeIdOf = (run: Run): string => run.spec.accounts[0]?.id ?? run.id;
