import { setTimeout as sleep } from 'node:timers/promises';
import { discountTime } from '@brood/shared';
import type { Executor } from './equipment.ts';
import { Draining } from './failure.ts';
import type { Turn } from './turn.ts';

/** Waits for something between steps. An executor that is stopping passes the run on instead. */
export function betweenSteps<T>(
  turn: Turn,
  { draining }: Executor,
  wait: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const signal = AbortSignal.any([turn.signal, draining]);
  return wait(signal).catch((error) => {
    throw signal.aborted ? (turn.signal.reason ?? new Draining()) : error;
  });
}

/** Waits without spending the run's time limit. */
export function pause(turn: Turn, executor: Executor, ms: number): Promise<void> {
  turn.apply((change, _, run) => discountTime(change, run, ms));
  return betweenSteps(turn, executor, (signal) => sleep(ms, undefined, { signal }));
}
