import { type Config, findModel } from '@brood/shared';

/** Callers choose model ids, and some servers answer to any. These bound the ids that the configuration does not name. */
const MAX_OTHER_MODELS = 50;
const MAX_REF_CHARS = 200;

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

/** The labels of a `provider/id`. */
export type ModelLabeller = (ref: string, hasAnswered?: boolean) => { provider: string; model: string };

/** A model that the configuration does not name gets a label once it has answered, so that typos use none up. */
export function modelLabeller(config: Config): ModelLabeller {
  const labelled = configuredModels(config);
  const most = labelled.size + MAX_OTHER_MODELS;
  return (ref, hasAnswered) => {
    if (hasAnswered && labelled.size < most && ref.length <= MAX_REF_CHARS) labelled.add(ref);
    const slash = ref.indexOf('/');
    return { provider: ref.slice(0, slash), model: labelled.has(ref) ? ref.slice(slash + 1) : '(other)' };
  };
}
