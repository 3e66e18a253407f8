// A run that no model can serve now waits, at no cost to it.
import {
  abridge,
  joinProviderQueues,
  type Model,
  needsOperator,
  type ProviderWaitReason,
  park,
  type StalledCall,
} from '@brood/shared';
import { Parked, RunFailure } from '../turn/early-exits.ts';
import type { Step, Turn } from '../turn/turn.ts';
import { pause } from '../turn/waits.ts';

/** A shorter wait is over before a parked run would be back. */
const MAX_WAIT_IN_PLACE_MS = 1000;
/** How often a turn that cannot park asks for a permit. */
const PERMIT_POLL_MS = 400;
const MAX_REASON_CHARS = 1000;

/** Why a model is not called now. Without `delayMs` the run waits for a permit. */
export interface Obstacle extends ProviderWaitReason {
  model: Model;
  delayMs?: number;
  /** The next model is to be tried meanwhile. */
  fallsBack: boolean;
}

/** Parks the run by throwing, or returns once it is worth trying again. */
export async function waitForProvider(turn: Turn, obstacles: Obstacle[]): Promise<void> {
  const { maxWaitSeconds } = turn.executor.config.models.retry;
  const now = turn.store.now();
  const reason = abridge(obstacles.map(({ model, reason }) => `${model.ref}: ${reason}`).join('; '), MAX_REASON_CHARS);
  // The cause that may pass soonest is the one reported.
  const { cause, model } = obstacles.find(({ cause }) => !needsOperator(cause)) ?? (obstacles[0] as Obstacle);
  const isQueueing = obstacles.some(({ cause }) => cause === 'busy');
  const before = turn.run.progress.stalled;
  // A queue that moves is no trouble, however long it is.
  const stalled: StalledCall = { ...before, since: isQueueing ? now : (before?.since ?? now) };
  const deadline = stalled.since + maxWaitSeconds * 1000;
  if (now >= deadline)
    throw new RunFailure('model_unavailable', `It waited ${maxWaitSeconds} s for a provider. ${reason}`);

  const queues = obstacles
    .filter(({ delayMs }) => delayMs === undefined)
    .map(({ model: { ref, provider } }) => ({ model: ref, provider: provider.id, limit: provider.maxConcurrent }));
  const delayMs = Math.min(deadline - now, ...obstacles.flatMap(({ delayMs }) => delayMs ?? []));
  const join: Step = (change, _, run) => joinProviderQueues(change, run, stalled, queues);

  // Processes cannot move to another executor.
  if (turn.hasLiveProcesses || (queues.length === 0 && delayMs <= MAX_WAIT_IN_PLACE_MS)) {
    turn.apply(join);
    await turn.flush();
    return pause(turn, queues.length > 0 ? Math.min(delayMs, PERMIT_POLL_MS) : delayMs);
  }
  throw new Parked((change, session, run) => {
    park(
      change,
      session,
      run,
      { for: 'provider', model: model.ref, parkedAt: now, cause, reason, deadline },
      now + delayMs,
    );
    join(change, session, run);
  });
}
