import type { Metrics } from '../metrics.ts';
import type { CallObserver } from './call-observer.ts';
import type { ModelLabeller } from './model-labels.ts';

/** In seconds, from a file read to a long reply with thinking. */
const CALL_BUCKETS = [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640];

export function measureCalls(metrics: Metrics, labelsOf: ModelLabeller): CallObserver {
  const time = (name: string, help: string, labels: Record<string, string>, ms: number) =>
    metrics.histogram(name, help, CALL_BUCKETS, labels).observe(ms / 1000);

  return {
    modelCall({ run, model, durationMs, firstOutputMs, usage, errorKind: kind }) {
      const labels = { ...labelsOf(model.ref, usage !== undefined), agent: run.spec.agentId };
      if (kind) metrics.counter('brood_provider_errors_total', 'Model calls that failed.', { ...labels, kind }).inc();
      if (usage) time('brood_model_call_duration_seconds', 'Model calls that were answered.', labels, durationMs);
      if (firstOutputMs !== undefined)
        time('brood_model_first_output_seconds', 'Time from a model call to its first output.', labels, firstOutputMs);
    },
    toolCall({ run, tool, durationMs, isError }) {
      const labels = { tool, agent: run.spec.agentId, status: isError ? 'error' : 'ok' };
      time('brood_tool_call_duration_seconds', 'Tool calls that have a result.', labels, durationMs);
    },
  };
}
