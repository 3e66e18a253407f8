// A turn holds a permit from before it prepares a model call until that call has ended.
import { type Model, noteStalledCall } from '@brood/shared';
import type { Permit } from '@brood/store';
import type { Executor } from './equipment.ts';
import { pause } from './pause.ts';
import type { Turn } from './turn.ts';

/** The model cannot be called without a wait. */
export class NoPermit extends Error {}

/** `throttledSince` names the state that the model's throttle was in when the permit was given. */
const held = new WeakMap<Turn, { model: Model; permit: Permit; throttledSince?: number }>();

export const permittedModel = (turn: Turn): Model | undefined => held.get(turn)?.model;

export function releasePermit(turn: Turn): void {
  held.get(turn)?.permit.release();
  held.delete(turn);
}

/** It is not if the provider has refused another call since it was given. */
export async function isPermitValid(turn: Turn, { store }: Executor): Promise<boolean> {
  const holding = held.get(turn);
  if (!holding) return false;
  const { throttles } = store.providers;
  await throttles.reported(holding.model.ref);
  const throttle = throttles.of(holding.model.ref);
  return !throttle || throttle.phase === 'recovering' || throttle.since === holding.throttledSince;
}

/** Makes sure that the turn holds a permit for this model, or throws `NoPermit`. */
export async function takePermit(turn: Turn, executor: Executor, model: Model): Promise<void> {
  const { providers } = executor.store;
  while (permittedModel(turn) !== model) {
    releasePermit(turn);
    const permit = await providers.acquire(model, turn.run.id);
    if (!permit) throw new NoPermit();
    held.set(turn, { model, permit, throttledSince: providers.throttles.of(model.ref)?.since });
    const { stalled } = turn.run.progress;
    if (stalled?.queues) turn.apply((change, _, run) => noteStalledCall(change, run, stalled));
    if (permit.delayMs === 0) return;
    await pause(turn, executor, permit.delayMs);
    if (!(await isPermitValid(turn, executor))) releasePermit(turn);
  }
}
