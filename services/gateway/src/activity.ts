// Throughput and latency, worked out on request from the indexes of runs, so that running pays nothing for them.
import { type ActivityBucket, dueAtOf, isEnded, type Quantiles } from '@brood/shared';
import type { Store } from '@brood/store';

/** Runs that are read for a bucket's latencies, spread evenly over it. Its counts are exact. */
const SAMPLE_SIZE = 20;

function quantilesOf(values: number[]): Quantiles | undefined {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (share: number) => sorted[Math.ceil(share * sorted.length) - 1] ?? 0;
  return sorted.length > 0 ? { p50: at(0.5), p90: at(0.9) } : undefined;
}

/** What has become of the runs that were admitted from `from` until `to`. */
export async function readActivity({ indexes }: Store, from: number, to: number): Promise<ActivityBucket> {
  const { counts, sample } = await indexes.admittedBetween(from, to, SAMPLE_SIZE);
  const { all, unfinished, failed, timeout, cancelled } = counts;
  const started = sample.flatMap((run) => {
    const { startedAt } = run.progress;
    return startedAt === undefined ? [] : { dueAt: dueAtOf(run), startedAt, state: run.state };
  });
  return {
    at: from,
    done: all - unfinished - failed - timeout - cancelled,
    failed: failed + timeout,
    cancelled,
    unfinished,
    queuedMs: quantilesOf(started.map(({ dueAt, startedAt }) => startedAt - dueAt)),
    durationMs: quantilesOf(
      started.flatMap(({ startedAt, state }) => (isEnded(state) ? state.endedAt - startedAt : [])),
    ),
  };
}
