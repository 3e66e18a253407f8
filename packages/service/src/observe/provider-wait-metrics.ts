import type { Run } from '@brood/shared';
import type { Store } from '@brood/store';
import type { Metrics } from '../metrics.ts';
import type { ModelLabeller } from './model-labels.ts';
import { RUN_BUCKETS } from './run-metrics.ts';

/** Waiting runs are counted from the store at each scrape. A wait is timed by the process that ends it. */
export function measureProviderWaits(
  metrics: Metrics,
  store: Store,
  labelsOf: ModelLabeller,
): (before: Run, after: Run) => void {
  metrics.gauges('brood_provider_waiting_runs', 'Runs that are queued for a model.', async () =>
    (await store.providers.statuses()).map(({ model, cause, waiting }) => [{ ...labelsOf(model), cause }, waiting]),
  );

  return ({ state, spec }, after) => {
    if (state.status !== 'waiting' || state.wait.for !== 'provider' || after.state.status === 'waiting') return;
    const { model, cause, parkedAt } = state.wait;
    const labels = { ...labelsOf(model), agent: spec.agentId, cause };
    metrics
      .histogram('brood_provider_wait_seconds', 'Time that runs were parked for a provider.', RUN_BUCKETS, labels)
      .observe(Math.max(0, store.now() - parkedAt) / 1000);
  };
}
