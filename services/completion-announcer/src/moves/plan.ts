import type { ServiceContext } from '@brood/service';
import type { Change, HistoryBatch, MoveSubject } from '@brood/shared';

/** One batch, as it is put together. */
export interface Plan {
  context: ServiceContext;
  batch: HistoryBatch;
  /** Whether a run is still at work. Each is read once for the batch. */
  isUnfinished(runId: string): Promise<boolean>;
  /** Something did not fit, and is due again at once. */
  hasMore: boolean;
}

export function retryAtOnce(plan: Plan, change: Change, subject: MoveSubject): void {
  plan.hasMore = true;
  change.add({ type: 'queueMove', ...subject, at: change.now });
}
