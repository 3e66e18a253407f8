import { dueAtOf, type Run } from '@brood/shared';
import type { Store } from '@brood/store';
import type { Metrics } from '../metrics.ts';
import { endingOf, isAdmitted, isTakenOver } from './run-transitions.ts';

/** In seconds, from an idle fleet's start to a run that waits for a day. */
export const RUN_BUCKETS = [0.01, 0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 6 * 3600, 24 * 3600];

/** Every counter exists from the start, so that `rate` sees its first event. */
export function countRuns(metrics: Metrics): (before: Run, after: Run) => void {
  const endedAs = (status: string) => metrics.counter('brood_runs_ended_total', 'Runs that have ended.', { status });
  const tokens = (type: string) =>
    metrics.counter('brood_tokens_total', 'Tokens that models have read and written.', { type });
  const ended = {
    done: endedAs('done'),
    failed: endedAs('failed'),
    timeout: endedAs('timeout'),
    cancelled: endedAs('cancelled'),
  };
  const [input, output] = [tokens('input'), tokens('output')];
  const cached = metrics.counter('brood_cached_tokens_total', "The input tokens that a provider's cache served.");
  const usd = metrics.counter('brood_cost_usd_total', 'What those tokens cost, where the price is known.');
  const admitted = metrics.counter('brood_runs_admitted_total', 'Runs that have been admitted.');
  const started = metrics.counter('brood_runs_started_total', 'Runs that have begun their first turn.');
  const delay = metrics.counter('brood_run_start_delay_seconds_total', 'Time from admission to the first turn.');
  const takeovers = metrics.counter('brood_takeovers_total', 'Turns taken over from an executor that was lost.');
  const time = (name: string, help: string, labels: Record<string, string>, ms: number) =>
    metrics.histogram(name, help, RUN_BUCKETS, labels).observe(Math.max(0, ms) / 1000);

  return (before, after) => {
    const { agentId: agent } = after.spec;
    const dueAt = dueAtOf(after);
    if (isAdmitted(before)) admitted.inc();
    if (isTakenOver(before, after)) takeovers.inc();
    const ending = endingOf(before, after);
    if (ending) {
      const { status, endedAt } = ending;
      ended[status].inc();
      time('brood_run_duration_seconds', "Time from admission to a run's end.", { agent, status }, endedAt - dueAt);
    }

    const { startedAt, usage } = after.progress;
    if (startedAt !== undefined && before.progress.startedAt === undefined) {
      started.inc();
      delay.inc(Math.max(0, startedAt - dueAt) / 1000);
      time('brood_start_delay_seconds', 'Time from admission to the first turn.', { agent }, startedAt - dueAt);
    }
    const earlier = before.progress.usage;
    if (usage === earlier) return;
    input.inc(usage.inputTokens - earlier.inputTokens);
    output.inc(usage.outputTokens - earlier.outputTokens);
    cached.inc(usage.cachedInputTokens - earlier.cachedInputTokens);
    usd.inc(usage.usd - earlier.usd);
  };
}

/** As of the last heartbeat, so a scrape asks Redis nothing. */
export function measureStore(metrics: Metrics, store: Store): void {
  const { fleet } = store;
  metrics.gauge('brood_redis_up', 'Whether this process is connected to Redis.', () => Number(store.isReady()));
  metrics.gauge('brood_redis_full', 'Whether Redis is too full for new work.', () => Number(fleet.memory.isFull));
  for (const service of Object.keys(fleet.depths) as (keyof typeof fleet.depths)[]) {
    const depth = () => fleet.depths[service] ?? 0;
    metrics.gauge('brood_agenda_depth', 'Work that is ready, and that no replica has taken.', depth, { service });
    // Unlike the depth, it does not fall to 0 once there are enough replicas, so an autoscaler can hold their number.
    const inProgress = () =>
      Object.values(fleet.members).reduce((sum, { services }) => sum + (services[service] ?? 0), 0);
    const load = () => depth() + store.needs.countPassedOn(service) + inProgress();
    metrics.gauge('brood_agenda_load', "The whole fleet's work that is ready or in progress.", load, { service });
    metrics.gauge('brood_replicas', 'Live replicas of a service.', () => fleet.replicasOf(service), { service });
  }
}
