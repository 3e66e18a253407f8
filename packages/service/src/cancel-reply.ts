import { type RunView, runView } from '@brood/shared';
import type { Store } from '@brood/store';

/** How long the reply to a cancel waits for the run's work to reach its branch. */
const MAX_SAVE_MS = 15_000;

/** A cancelled run reads as running until its work is saved, so the reply waits for that. */
export async function cancelReply(store: Store, view: RunView, signal?: AbortSignal): Promise<RunView> {
  const saving = view.endedAt === undefined && (await store.records.run(view.runId));
  return saving ? runView(await store.awaitRun(saving, MAX_SAVE_MS, signal)) : view;
}
