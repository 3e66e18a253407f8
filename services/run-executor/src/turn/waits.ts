import { setTimeout as sleep } from 'node:timers/promises';
import { type ParkReason, park } from '@brood/shared';
import { Draining, Parked } from './early-exits.ts';
import type { Turn } from './turn.ts';

/** The interval is a share of the time waited so far, so the wait's end is noticed within that share. */
const POLL_INTERVAL = { share: 0.25, minMs: 10, maxMs: 5000 };
/** A run that parked would not be back any sooner. */
const MAX_PAUSE_MS = 250;

/**
 * Waits for something between steps, without spending the run's time limit. An executor that is stopping hands the run
 * over instead, if it can move.
 */
export async function waitUntimed<T>(turn: Turn, wait: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const signal = turn.hasLiveProcesses ? turn.signal : AbortSignal.any([turn.signal, turn.executor.draining]);
  try {
    return await turn.untimed.during(wait(signal));
  } catch (error) {
    throw signal.aborted ? (turn.signal.reason ?? new Draining()) : error;
  }
}

export const pause = (turn: Turn, ms: number): Promise<void> =>
  waitUntimed(turn, (signal) => sleep(ms, undefined, { signal }));

/** Waits for something that has to be polled. It returns when the next poll is due, or parks the run by throwing. */
export async function waitToPollAgain(turn: Turn, reason: ParkReason, since: number): Promise<void> {
  const now = turn.store.now();
  const { share, minMs, maxMs } = POLL_INTERVAL;
  const delayMs = Math.min(Math.max((now - since) * share, minMs), maxMs) * (0.5 + Math.random());
  if (delayMs <= MAX_PAUSE_MS || turn.hasLiveProcesses) return pause(turn, delayMs);
  throw new Parked((change, session, run) => park(change, session, run, reason, now + delayMs));
}
