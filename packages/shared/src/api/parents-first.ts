import type { RunSummary } from './views.ts';

/** Runs in waves, so that each comes in a later wave than its parent. A wave is sorted oldest first. */
export function* parentsFirst(runs: RunSummary[]): Generator<RunSummary[]> {
  for (let left = runs.toSorted((a, b) => a.createdAt - b.createdAt); left.length > 0; ) {
    const ids = new Set(left.map(({ runId }) => runId));
    const { now = [], later = [] } = Object.groupBy(left, (run) => (ids.has(run.parentRunId ?? '') ? 'later' : 'now'));
    yield now;
    left = later;
  }
}
