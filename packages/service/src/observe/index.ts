// Metrics, logs and traces of runs, all worked out from what this process commits. Each change is committed by one
// process, so nothing is counted twice, and the services need not know of any of it.
import type { Run } from '@brood/shared';
import type { Store } from '@brood/store';
import type { Logger } from '../logger.ts';
import type { Metrics } from '../metrics.ts';
import type { Service } from '../service.ts';
import { measureCalls } from './call-measures.ts';
import type { CallObserver } from './calls.ts';
import { countRuns, measureStore } from './measures.ts';
import { logRuns } from './run-log.ts';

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
  const traces = wantsTraces ? new (await import('./traces.ts')).Traces(name, log) : undefined;
  const listeners: ((before: Run, after: Run) => void)[] = [countRuns(metrics), logRuns(log)];
  measureStore(metrics, store);

  store.onCommit = (change) => {
    try {
      for (const { before, after } of change.runs.values()) {
        if (after && after !== before) for (const listener of listeners) listener(before, after);
      }
      traces?.record(change, store.now());
    } catch (err) {
      // The commit has happened, and whoever made it must not be told otherwise.
      log.error({ err }, 'could not observe a commit');
    }
  };
  return { calls: measureCalls(metrics, store.config), stopsLast: true, stop: async () => traces?.stop() };
}
