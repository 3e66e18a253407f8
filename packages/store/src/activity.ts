// Throughput and latency, worked out on request from the indexes of runs, so that running pays nothing for them.
import { type ActivityBucket, isEnded, type Quantiles } from '@brood/shared';
import { globalKeys, idOfIndexEntry, indexEntry } from './keys.ts';
import type { Read } from './reader.ts';
import type { Records } from './records.ts';

/** Runs that are read for a bucket's latencies, spread evenly over it. Its counts are exact. */
const SAMPLE_SIZE = 20;

function quantilesOf(values: number[]): Quantiles | undefined {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (share: number) => sorted[Math.ceil(share * sorted.length) - 1] ?? 0;
  return sorted.length > 0 ? { p50: at(0.5), p90: at(0.9) } : undefined;
}

/** What has become of the runs that were admitted from `from` until `to`. */
export async function readBucket(read: Read, records: Records, from: number, to: number): Promise<ActivityBucket> {
  const [first, last] = [indexEntry(from, ''), indexEntry(to, '')];
  const count = (index: string) => read<number>('ZLEXCOUNT', globalKeys.runs(index), `[${first}`, `(${last}`);
  const [earlier, admitted, unfinished, failed, timeout, cancelled] = await Promise.all([
    read<number>('ZLEXCOUNT', globalKeys.runs('all'), '-', `(${first}`),
    count('all'),
    count('unfinished'),
    count('failed'),
    count('timeout'),
    count('cancelled'),
  ]);
  const size = Math.min(admitted, SAMPLE_SIZE);
  const ranks = Array.from({ length: size }, (_, place) => earlier + Math.floor(((place + 0.5) * admitted) / size));
  const entries = await Promise.all(ranks.map((rank) => read<string[]>('ZRANGE', globalKeys.runs('all'), rank, rank)));
  const started = (await records.summaries(entries.flat().map(idOfIndexEntry))).flatMap(({ spec, state, progress }) =>
    progress.startedAt === undefined ? [] : { createdAt: spec.createdAt, startedAt: progress.startedAt, state },
  );
  return {
    at: from,
    done: admitted - unfinished - failed - timeout - cancelled,
    failed: failed + timeout,
    cancelled,
    unfinished,
    queuedMs: quantilesOf(started.map(({ createdAt, startedAt }) => startedAt - createdAt)),
    durationMs: quantilesOf(
      started.flatMap(({ startedAt, state }) => (isEnded(state) ? state.endedAt - startedAt : [])),
    ),
  };
}
