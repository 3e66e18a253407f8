// Metrics, logs and traces of runs, worked out from what this process commits and the calls that it makes. Each change
// is committed by one process, so nothing is counted twice.
import type { Store } from '@brood/store';
import type { Logger } from '../logger.ts';
import type { Metrics } from '../metrics.ts';
import type { Service } from '../service.ts';
import { measureCalls } from './call-metrics.ts';
import type { CallObserver } from './call-observer.ts';
import { modelLabeller } from './model-labels.ts';
import { measureProviderWaits } from './provider-wait-metrics.ts';
import { logRuns } from './run-log.ts';
import { countRuns, measureStore } from './run-metrics.ts';

interface Observed {
  store: Store;
  log: Logger;
  metrics: Metrics;
  name: string;
  env: NodeJS.ProcessEnv;
}

export async function observe({
  store,
  log,
  metrics,
  name,
  env,
}: Observed): Promise<Service & { calls: CallObserver }> {
  const wantsTraces = env.OTEL_EXPORTER_OTLP_ENDPOINT || env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT;
  const traces = wantsTraces ? new (await import('./traces.ts')).Traces(name, log, () => store.now()) : undefined;
  const labelsOf = modelLabeller(store);
  const listeners = [countRuns(metrics), measureProviderWaits(metrics, store, labelsOf), logRuns(log)];
  measureStore(metrics, store);

  store.onCommit = (change) => {
    try {
      for (const { before, after } of change.runs.values()) {
        if (after && after !== before) for (const listener of listeners) listener(before, after);
      }
      traces?.commit(change);
    } catch (err) {
      // The commit has happened, and whoever made it must not be told otherwise.
      log.error({ err }, 'could not observe a commit');
    }
  };
  const callMetrics = measureCalls(metrics, labelsOf);
  const calls: CallObserver = {
    modelCall(report) {
      callMetrics.modelCall(report);
      traces?.modelCall(report);
    },
    toolCall(report) {
      callMetrics.toolCall(report);
      traces?.toolCall(report);
    },
  };
  return { calls, stopsLast: true, stop: async () => traces?.stop() };
}
