import { resolve } from 'node:path';
import { messageOf, own } from '../text.ts';
import { validate } from '../validation/validate.ts';
import type { AgentEntry } from './agent-schema.ts';
import { type Agent, DEFAULT_AGENT_ID, resolveAgent } from './agents.ts';
import { type Harness, resolveHarness } from './harnesses.ts';
import type { ProviderSettings } from './model-schema.ts';
import {
  defaultModelOf,
  type Environment,
  findModel,
  missingSetting,
  type Provider,
  resolveProviders,
} from './models.ts';
import { workspaceProblem } from './principals.ts';
import { configSchema, type Settings } from './schema.ts';
import { isBuiltInTool } from './tool-names.ts';
import { isKnownProvider } from './vendors.ts';

export interface Config extends Omit<Settings, 'agents'> {
  agents: ReadonlyMap<string, Agent>;
  /** The agents that run in an external harness, which can only be spawned. */
  harnesses: ReadonlyMap<string, Agent & { harness: Harness }>;
  providers: ReadonlyMap<string, Provider>;
  /** What relative paths in it start from. */
  baseDir: string;
}

export class ConfigError extends Error {}

/** `${NAME}` is replaced; `$${NAME}` stands for the text itself. */
const ENV_REFERENCE = /\$(\$?)\{([A-Z_][A-Z0-9_]*)\}/g;

function expand(value: unknown, env: Environment, keyPath: string): unknown {
  if (typeof value === 'string') {
    return value.replace(ENV_REFERENCE, (whole, escaped: string, name: string) => {
      if (escaped) return whole.slice(1);
      const found = env[name];
      if (!found) throw new ConfigError(`${keyPath}: the environment variable ${name} is not set`);
      return found;
    });
  }
  if (Array.isArray(value)) return value.map((item, index) => expand(item, env, `${keyPath}[${index}]`));
  if (typeof value !== 'object' || value === null) return value;
  const inside = (key: string) => (keyPath ? `${keyPath}.${key}` : key);
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, expand(inner, env, inside(key))]));
}

/** A misspelt provider would leave the tools that its policy denies. */
function* strayProviderPolicies(config: Config, keyPath: string, byProvider = {}): Generator<string> {
  for (const key of Object.keys(byProvider)) {
    const [id = ''] = key.split('/');
    if (!config.providers.has(id) && !isKnownProvider(id)) yield `${keyPath}.byProvider: there is no provider "${id}"`;
  }
}

function* brokenReferences(config: Config, settings: Settings): Generator<string> {
  yield* strayProviderPolicies(config, 'tools', config.tools.byProvider);
  for (const provider of config.providers.values()) {
    const missing = missingSetting(provider);
    if (missing) yield `models.providers.${provider.id}.${missing}: is required`;
  }
  for (const agent of config.agents.values()) {
    const entry = own(settings.agents.entries, agent.id);
    yield* strayProviderPolicies(config, `agents.entries.${agent.id}.tools`, agent.tools?.byProvider);
    const chosen = [
      ['model', agent.model, entry?.model],
      ['subagents.model', agent.subagents.model, entry?.subagents?.model],
    ] as const;
    for (const [key, choice, setHere] of chosen) {
      for (const name of choice ? [choice.primary, ...choice.fallbacks] : []) {
        if (findModel(config, agent, name)) continue;
        const keyPath = setHere ? `agents.entries.${agent.id}` : 'agents.defaults';
        const offered = [...config.providers.values()].flatMap(({ id, models = [{ id: '*' }] }) =>
          models.map((model) => JSON.stringify(`${id}/${model.id}`)),
        );
        yield `${keyPath}.${key}: no provider offers "${name}" (offered: ${offered.join(', ') || 'none'})`;
      }
    }
  }
  const { roles, queue } = config.principals;
  const named = Object.entries(roles).map(([id, role]) => [`roles.${id}`, role] as const);
  for (const [key, { workspace, scopes }] of [...named, ['queue', queue] as const]) {
    const problem = workspaceProblem({ workspace, scopes });
    if (problem) yield `principals.${key}.${problem}`;
  }
  for (const name of Object.keys(config.queueTools)) {
    if (isBuiltInTool(name.toLowerCase())) yield `queueTools.${name}: is the name of a built-in tool`;
  }
  const warned = config.budgets.warnings.deliverTo;
  if (warned && 'webhook' in warned && !own(config.webhooks, warned.webhook))
    yield `budgets.warnings.deliverTo.webhook: there is no webhook "${warned.webhook}"`;
  for (const [id, { agentId, deliverTo }] of Object.entries(config.channels)) {
    if (agentId && !config.agents.has(agentId)) yield `channels.${id}.agentId: there is no agent "${agentId}"`;
    if ('webhook' in deliverTo && !own(config.webhooks, deliverTo.webhook)) {
      yield `channels.${id}.deliverTo.webhook: there is no webhook "${deliverTo.webhook}"`;
    }
  }
}

interface Surroundings {
  env: Environment;
  baseDir: string;
  readFile?(path: string): string;
}

/** Unlike a variable, a file can be changed under a running process. */
function withKeyFromFile(
  id: string,
  provider: ProviderSettings,
  file: string,
  { readFile }: Surroundings,
): ProviderSettings {
  const fault = (text: string) => new ConfigError(`models.providers.${id}.apiKeyFile: ${text}`);
  if (provider.apiKey !== undefined) throw fault('cannot be given along with apiKey');
  let apiKey: string | undefined;
  try {
    apiKey = readFile?.(file).trim();
  } catch (error) {
    throw fault(messageOf(error));
  }
  if (!apiKey || !/^[!-~]+$/.test(apiKey)) throw fault(`${file} must hold the key and nothing else, in UTF-8`);
  return { ...provider, apiKey, apiKeyFile: file };
}

/** Turns a parsed configuration file into what the services use, or throws a `ConfigError` that names the key. */
export function resolveConfig(raw: unknown, surroundings: Surroundings): Config {
  const { env, baseDir } = surroundings;
  const parsed = validate(configSchema, expand(raw, env, ''));
  if (!parsed.ok) throw new ConfigError(parsed.error);
  const settings = parsed.value;

  const absolute = (path: string) => resolve(baseDir, path.replace(/^~(?=\/|$)/, env.HOME ?? '~'));
  for (const [id, provider] of Object.entries(settings.models.providers)) {
    if (provider.apiKeyFile)
      settings.models.providers[id] = withKeyFromFile(id, provider, absolute(provider.apiKeyFile), surroundings);
  }
  const providers = resolveProviders(settings.models.providers, env);
  const defaults = {
    workspace: env.BROOD_WORKSPACE || '.',
    model: defaultModelOf(providers),
    ...settings.agents.defaults,
  };
  const agentFrom = (id: string, entry: AgentEntry, workspace?: string): Agent => {
    const agent = resolveAgent(id, defaults, entry);
    const sandbox = { ...agent.sandbox, paths: agent.sandbox.paths.map(absolute) };
    return {
      ...agent,
      sandbox,
      workspace: absolute(workspace ?? agent.workspace),
      skillPaths: agent.skillPaths.map(absolute),
    };
  };
  const agents = new Map<string, Agent>();
  const harnesses = new Map<string, Agent & { harness: Harness }>();
  const presets = settings.acp.allowedAgents.map((id): [string, AgentEntry] => [id, { runtime: { type: 'acp' } }]);
  for (const [id, entry] of [
    ...presets,
    ...Object.entries<AgentEntry>({ [DEFAULT_AGENT_ID]: {}, ...settings.agents.entries }),
  ]) {
    if (entry.runtime?.type !== 'acp') {
      agents.set(id, agentFrom(id, entry));
      continue;
    }
    const { agent: name = id, cwd } = entry.runtime.acp ?? {};
    const harness = resolveHarness(settings.acp, name);
    if (id === DEFAULT_AGENT_ID)
      throw new ConfigError(`agents.entries.${id}.runtime: the default agent cannot be a harness`);
    if (!harness)
      throw new ConfigError(`agents.entries.${id}.runtime: the harness "${name}" must be in acp.allowedAgents`);
    harnesses.set(id, { ...agentFrom(id, entry, cwd), harness });
  }
  const projects = Object.entries(settings.projects).map(([id, project]) => [
    id,
    { ...project, path: absolute(project.path) },
  ]);

  const config: Config = { ...settings, agents, harnesses, providers, baseDir, projects: Object.fromEntries(projects) };
  const broken = new Set(brokenReferences(config, settings));
  if (broken.size > 0) throw new ConfigError([...broken].join('; '));
  return config;
}

/** An agent that has left the configuration keeps the built-in defaults, so that its runs can still be ended. */
export const agentOf = (config: Config, id: string): Agent =>
  config.agents.get(id) ?? config.harnesses.get(id) ?? resolveAgent(id, {}, {});
