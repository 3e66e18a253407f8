import { type Change, invalid, isFinal, isSettled, type Principal, refuse } from '@brood/shared';
import type { Store } from '@brood/store';
import { controlledOrRefuse } from './actors.ts';

const inUse = (why: string): never => refuse(invalid('run_in_use', `The run cannot be deleted yet: ${why}`));

/** Hides the run at once. Its next move deletes it, so that no late batch can write it again. */
export async function deleteRun(store: Store, change: Change, principal: Principal, runId: string): Promise<object> {
  const run = controlledOrRefuse(principal, await store.records.run(runId), 'The run');
  if (!isFinal(run)) inUse('it has not ended. Cancel it first.');
  if (!isSettled(run)) inUse('its result is still to be delivered.');
  const [above, below] = await Promise.all([
    store.records.summaries(run.spec.lineage),
    store.indexes.activeRuns(run.spec.sessionKey),
  ]);
  const unfinished = above.find((other) => !isFinal(other)) ?? below.find(({ spec }) => spec.lineage.includes(run.id));
  if (unfinished) inUse(`run ${unfinished.id} of its tree has not ended, and may read it.`);
  change.saveRun(run, { progress: { ...run.progress, deleted: true } });
  return { runId: run.id, deleted: true };
}
