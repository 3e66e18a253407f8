// A turn holds a permit from before it prepares a model call until that call has ended.
import { type Model, noteStalledCall } from '@brood/shared';
import type { Turn } from '../turn/turn.ts';
import { pause } from '../turn/waits.ts';

/** The model cannot be called without a wait. */
export class NoPermit extends Error {}

export function releasePermit(turn: Turn): void {
  turn.permit?.release();
  turn.permit = undefined;
}

/** It is not if the provider has refused another call since it was given. */
export async function isPermitValid({ permit, store }: Turn): Promise<boolean> {
  if (!permit) return false;
  const { throttles } = store.providers;
  await throttles.reported(permit.model.ref);
  const throttle = throttles.of(permit.model.ref);
  return !throttle || throttle.phase === 'recovering' || throttle.since === permit.throttledSince;
}

/** Makes sure that the turn holds a permit for this model, or throws `NoPermit`. */
export async function takePermit(turn: Turn, model: Model): Promise<void> {
  const { providers } = turn.store;
  while (turn.permit?.model !== model) {
    releasePermit(turn);
    const permit = await providers.acquire(model, turn.run.id);
    if (!permit) throw new NoPermit();
    turn.permit = { ...permit, model, throttledSince: providers.throttles.of(model.ref)?.since };
    const { stalled } = turn.run.progress;
    if (stalled?.queues) turn.apply((change, _, run) => noteStalledCall(change, run, stalled));
    if (permit.delayMs === 0) return;
    await pause(turn, permit.delayMs);
    if (!(await isPermitValid(turn))) releasePermit(turn);
  }
}
