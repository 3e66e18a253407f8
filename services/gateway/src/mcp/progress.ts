import { isFinal } from '@brood/shared';
import type { Store } from '@brood/store';

/** Often enough to show life, and to hold off a client whose timeout starts again with each notification. */
const REPORT_EVERY_MS = 5000;

/** Reports the awaited runs' statuses, at once and then at intervals. Returns a function that stops it. */
export function reportProgress(store: Store, runIds: string[], report: (message: string) => unknown): () => void {
  let ended = false;
  async function sendReport() {
    const open = (await store.records.summaries(runIds)).filter((run) => !isFinal(run));
    const counts = [...Map.groupBy(open, ({ state }) => state.status)].map(
      ([status, { length }]) => `${length} ${status}`,
    );
    if (!ended && counts.length > 0) await report(`Waiting for sub-agents: ${counts.join(', ')}`);
  }
  // A report that fails costs nothing: the wait has its own errors.
  const trySendReport = () => sendReport().catch(() => {});
  const timer = setInterval(trySendReport, REPORT_EVERY_MS);
  trySendReport();
  return () => {
    ended = true;
    clearInterval(timer);
  };
}
