// A turn holds a permit from before it prepares a model call until that call has ended.
import { type Model, setStalledCall } from '@brood/shared';
import type { Turn } from '../turn/turn.ts';
import { pause } from '../turn/waits.ts';

/** The model cannot be called without a wait. */
export class NoPermit extends Error {}

export function releasePermit(turn: Turn): void {
  const { permit, executor } = turn;
  // Not before its trouble is reported, or the next in the queue would call a provider that has just refused.
  if (permit) void Promise.resolve(executor.callReporter.reported(permit.model.ref)).then(permit.release);
  turn.permit = undefined;
}

/** It is not if the provider has refused another call since it was given. */
export async function isPermitValid({ permit, store, executor }: Turn): Promise<boolean> {
  if (!permit) return false;
  await executor.callReporter.reported(permit.model.ref);
  const throttle = store.providers.throttleOf(permit.model.ref);
  return !throttle || throttle.phase === 'recovering' || throttle.since === permit.throttledSince;
}

/** Makes sure that the turn holds a permit for this model, or throws `NoPermit`. */
export async function takePermit(turn: Turn, model: Model): Promise<void> {
  const { providers } = turn.store;
  while (turn.permit?.model !== model) {
    releasePermit(turn);
    await turn.executor.callReporter.reported(model.ref);
    const permit = await providers.acquire(model, turn.run.id);
    if (!permit) throw new NoPermit();
    turn.permit = { ...permit, model, throttledSince: providers.throttleOf(model.ref)?.since };
    const { stalled } = turn.run.progress;
    if (stalled?.queues) turn.apply((change, _, run) => setStalledCall(change, run, stalled));
    if (permit.delayMs === 0) return;
    await pause(turn, permit.delayMs);
    if (!(await isPermitValid(turn))) releasePermit(turn);
  }
}
