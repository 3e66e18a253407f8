import { type Config, findModel, type Model } from '@brood/shared';
import type { Metrics } from '../metrics.ts';
import type { CallObserver } from './calls.ts';

/** In seconds, from a file read to a long reply with thinking. */
const CALL_BUCKETS = [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640];
/** Callers choose model ids, and some servers answer to any. These bound the ids that the configuration does not name. */
const MAX_OTHER_MODELS = 50;
const MAX_MODEL_ID_CHARS = 200;

function configuredModels(config: Config): Set<string> {
  const listed = config.providers.values().flatMap(({ id, models = [] }) => models.map((model) => `${id}/${model.id}`));
  const chosen = config.agents.values().flatMap((agent) => {
    const chains = [agent.model, agent.subagents.model].flatMap((chain) =>
      chain ? [chain.primary, ...chain.fallbacks] : [],
    );
    return [...chains, ...Object.keys(agent.models)].flatMap((name) => findModel(config, agent, name)?.ref ?? []);
  });
  return new Set([...listed, ...chosen]);
}

/** A model that the configuration does not name gets a label once it has answered, so that typos use none up. */
function modelLabeller(config: Config): (model: Model, hasAnswered: boolean) => string {
  const labelled = configuredModels(config);
  const most = labelled.size + MAX_OTHER_MODELS;
  return ({ ref, id }, hasAnswered) => {
    if (hasAnswered && labelled.size < most && id.length <= MAX_MODEL_ID_CHARS) labelled.add(ref);
    return labelled.has(ref) ? id : '(other)';
  };
}

export function measureCalls(metrics: Metrics, config: Config): CallObserver {
  const labelOf = modelLabeller(config);
  const time = (name: string, help: string, labels: Record<string, string>, ms: number) =>
    metrics.histogram(name, help, CALL_BUCKETS, labels).observe(ms / 1000);

  return {
    modelCall({ run, model, durationMs, firstOutputMs, usage, errorKind: kind }) {
      const labels = {
        provider: model.provider.id,
        model: labelOf(model, usage !== undefined),
        agent: run.spec.agentId,
      };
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
