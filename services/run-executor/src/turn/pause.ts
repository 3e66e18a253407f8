import { setTimeout as sleep } from 'node:timers/promises';
import { discountTime, type ParkReason, park } from '@brood/shared';
import type { Executor } from './equipment.ts';
import { Draining, Parked } from './failure.ts';
import type { Turn } from './turn.ts';

/** A look is this share of the wait's length after the last, so the wait's end is noticed within that share. */
const LOOK_AGAIN = { share: 0.25, minMs: 10, maxMs: 5000 };
/** A run that parked would not be back any sooner. */
const MAX_PAUSE_MS = 250;

/** Waits for something between steps. An executor that is stopping passes the run on instead, if it can move. */
export function betweenSteps<T>(
  turn: Turn,
  { draining }: Executor,
  wait: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const signal = turn.hasLiveProcesses ? turn.signal : AbortSignal.any([turn.signal, draining]);
  return wait(signal).catch((error) => {
    throw signal.aborted ? (turn.signal.reason ?? new Draining()) : error;
  });
}

/** Waits without spending the run's time limit. */
export function pause(turn: Turn, executor: Executor, ms: number): Promise<void> {
  turn.apply((change, _, run) => discountTime(change, run, ms));
  return betweenSteps(turn, executor, (signal) => sleep(ms, undefined, { signal }));
}

/** Waits for something that sends no word. It returns when it is time to look again, or parks the run by throwing. */
export async function waitAndLookAgain(
  turn: Turn,
  executor: Executor,
  reason: ParkReason,
  { since, canPark = true }: { since: number; canPark?: boolean },
): Promise<void> {
  const now = executor.store.now();
  const { share, minMs, maxMs } = LOOK_AGAIN;
  const delayMs = Math.min(Math.max((now - since) * share, minMs), maxMs) * (0.5 + Math.random());
  if (delayMs <= MAX_PAUSE_MS || !canPark) return pause(turn, executor, delayMs);
  throw new Parked((change, session, run) => park(change, session, run, reason, now + delayMs));
}
