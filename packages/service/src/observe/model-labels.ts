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
export function modelLabeller(source: { config: Config }): ModelLabeller {
  let { config } = source;
  let configured = configuredModels(config);
  const others = new Set<string>();
  return (ref, hasAnswered) => {
    if (config !== source.config) [config, configured] = [source.config, configuredModels(source.config)];
    const isConfigured = configured.has(ref);
    if (!isConfigured && hasAnswered && others.size < MAX_OTHER_MODELS && ref.length <= MAX_REF_CHARS) others.add(ref);
    const slash = ref.indexOf('/');
    return { provider: ref.slice(0, slash), model: isConfigured || others.has(ref) ? ref.slice(slash + 1) : '(other)' };
  };
}
