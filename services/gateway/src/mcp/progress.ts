import { isFinal } from '@brood/shared';
import type { Store } from '@brood/store';

/** Often enough to show life, and to hold off a client whose timeout starts again with each notification. */
const REPORT_EVERY_MS = 5000;

/** Says how the awaited runs stand, at once and then at intervals. Returns the function that ends it. */
export function reportProgress(store: Store, runIds: string[], report: (message: string) => unknown): () => void {
  let ended = false;
  async function tell() {
    const open = (await store.records.summaries(runIds)).filter((run) => !isFinal(run));
    const counts = [...Map.groupBy(open, ({ state }) => state.status)].map(
      ([status, { length }]) => `${length} ${status}`,
    );
    if (!ended && counts.length > 0) await report(`Waiting for sub-agents: ${counts.join(', ')}`);
  }
  // A report that fails costs nothing: the wait has its own errors.
  const tryToTell = () => tell().catch(() => {});
  const timer = setInterval(tryToTell, REPORT_EVERY_MS);
  tryToTell();
  return () => {
    ended = true;
    clearInterval(timer);
  };
}
