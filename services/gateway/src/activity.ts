// Throughput and latency, worked out on request from the indexes of runs, so that running pays nothing for them.
import { type ActivityView, dueAtOf, isEnded, type Quantiles, type Run } from '@brood/shared';
import type { Store } from '@brood/store';

const BUCKETS = 60;
/** Runs that are read for a bucket's latencies, spread evenly over it. Its counts are exact. */
const SAMPLE_SIZE = 20;

function quantilesOf(values: number[]): Quantiles | undefined {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (share: number) => sorted[Math.ceil(share * sorted.length) - 1] ?? 0;
  return sorted.length > 0 ? { p50: at(0.5), p90: at(0.9) } : undefined;
}

function latenciesOf(sample: Run[]) {
  const times = sample.flatMap((run) => {
    const { startedAt } = run.progress;
    if (startedAt === undefined || !isEnded(run.state)) return [];
    return { queued: startedAt - dueAtOf(run), duration: run.state.endedAt - startedAt };
  });
  return {
    queuedMs: quantilesOf(times.map(({ queued }) => queued)),
    durationMs: quantilesOf(times.map(({ duration }) => duration)),
  };
}

/** The runs that ended in the last `spanMs`. */
export async function readActivity(store: Store, spanMs: number): Promise<ActivityView> {
  const bucketMs = spanMs / BUCKETS;
  const from = (Math.floor(store.now() / bucketMs) + 1 - BUCKETS) * bucketMs;
  const buckets = (await store.counts.ended(from, bucketMs, BUCKETS, SAMPLE_SIZE)).map(
    async ({ counts, sampleIds }, index) => ({
      at: from + index * bucketMs,
      ...counts,
      ...latenciesOf(await store.records.summaries(sampleIds)),
    }),
  );
  return { bucketMs, buckets: await Promise.all(buckets) };
}
