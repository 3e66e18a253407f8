// What can be done to a run, alone or in bulk.
import type { RunSummary } from '@brood/shared';
import { parentsFirst } from '@brood/shared/parents-first';
import { Semaphore } from '@brood/shared/promises';
import { changes, open } from './api.ts';
import { mayControl } from './self.ts';

/** A browser allows a host six connections, and the page needs some. */
const REQUESTS_AT_ONCE = 4;

export const isStuck = (run: RunSummary): boolean =>
  run.deliveryStatus === 'pending' && run.deliveryError !== undefined;

/** By the end of its path. Each is safe to repeat. */
const APPLIES = {
  retry: ({ endedAt, status, retriedBy }) => endedAt !== undefined && status !== 'done' && !retriedBy,
  cancel: ({ endedAt }) => !endedAt,
  'delivery/retry': isStuck,
} satisfies Record<string, (run: RunSummary) => boolean>;

export type RunAction = keyof typeof APPLIES;

export const can = (action: RunAction, run: RunSummary): boolean => mayControl(run) && APPLIES[action](run);

export interface ActionOutcome {
  run: RunSummary;
  error?: string;
}

/** Parents go first: a child cannot be retried without its parent, and a cancelled child would wake it. */
export async function actOnAll(
  action: RunAction,
  runs: RunSummary[],
  onOutcome: (outcome: ActionOutcome) => void,
  stop: AbortSignal,
): Promise<void> {
  const requests = new Semaphore(REQUESTS_AT_ONCE);
  const actInOrder = async (ofSession: RunSummary[]) => {
    for (const run of ofSession) {
      if (stop.aborted) return;
      const error = await open(`/runs/${run.runId}/${action}`, { method: 'POST' })
        .then((response) => response.text())
        .then(
          () => undefined,
          ({ message }: Error) => message,
        );
      onOutcome({ run, error });
    }
  };
  for (const wave of parentsFirst(runs)) {
    // The newest are cancelled first, or each would start as the one ahead of it stopped.
    const bySession = Map.groupBy(action === 'cancel' ? wave.toReversed() : wave, ({ sessionKey }) => sessionKey);
    await Promise.all([...bySession.values()].map((ofSession) => requests.run(() => actInOrder(ofSession))));
  }
  changes.value++;
}
