// A run whose next model call cannot be made yet waits in the queue of each model that could make it.
import type { Run } from '../records/run.ts';
import type { ProviderQueue, StalledCall } from '../records/run-progress.ts';
import type { Change } from './change.ts';

/** Saves the failures of the run's next model call, or clears them once it has succeeded, and takes the run out of all queues. */
export function setStalledCall(change: Change, run: Run, stalled: Omit<StalledCall, 'queues'> | undefined): void {
  const { progress } = change.run(run);
  if (!progress.stalled && !stalled) return;
  for (const queue of progress.stalled?.queues ?? []) change.add({ type: 'leaveProviderQueue', run, queue });
  change.saveRun(run, { progress: { ...progress, stalled: stalled && { ...stalled, queues: undefined } } });
}

/** The run is woken when one of these models has a permit for it. In a queue that it is in already, it keeps its place. */
export function joinProviderQueues(change: Change, run: Run, stalled: StalledCall, queues: ProviderQueue[]): void {
  const { progress } = change.run(run);
  for (const queue of progress.stalled?.queues ?? [])
    if (!queues.some(({ model }) => model === queue.model)) change.add({ type: 'leaveProviderQueue', run, queue });
  for (const queue of queues) change.add({ type: 'joinProviderQueue', run, queue });
  change.saveRun(run, { progress: { ...progress, stalled: { ...stalled, queues } } });
}
