import type { AgentEntry, ModelChoice } from './agent-schema.ts';
import type { Thinking } from './model-schema.ts';

export const DEFAULT_AGENT_ID = 'main';

export interface ModelChain {
  primary: string;
  fallbacks: string[];
}

const DEFAULTS = {
  workspace: '.',
  timeoutSeconds: 48 * 3600,
  maxModelCallsPerTurn: 500,
  bootstrapMaxChars: 20_000,
  skillPaths: [] as string[],
};

const SANDBOX_DEFAULTS: Required<NonNullable<AgentEntry['sandbox']>> = {
  mode: 'all',
  network: false,
  askForHosts: true,
  limits: {},
  workspaceAccess: 'rw',
  paths: [],
  allowSecretFiles: [],
  env: {},
};

const SUBAGENT_DEFAULTS = {
  maxConcurrent: 8,
  maxChildrenPerAgent: 5,
  maxSpawnDepth: 5,
  runTimeoutSeconds: 0,
  maxPauseSeconds: 24 * 3600,
  archiveAfterMinutes: 60,
  allowAgents: [] as string[],
  requireAgentId: false,
  delegateToolsTo: [] as string[],
};

/** An agent's entry laid over `agents.defaults` and the built-in defaults. */
export type Agent = typeof DEFAULTS &
  Pick<AgentEntry, 'name' | 'description' | 'instructions' | 'thinkingDefault' | 'tools'> & {
    id: string;
    /** Absent when no provider is configured. */
    model?: ModelChain;
    models: NonNullable<AgentEntry['models']>;
    sandbox: typeof SANDBOX_DEFAULTS;
    subagents: typeof SUBAGENT_DEFAULTS & {
      model?: ModelChain;
      thinking?: Thinking;
      maxRunTimeoutSeconds?: number;
      delegationMode?: 'prefer' | 'suggest';
    };
  };

function chainOf(choice: ModelChoice | undefined): ModelChain | undefined {
  if (typeof choice === 'string') return { primary: choice, fallbacks: [] };
  return choice && { primary: choice.primary, fallbacks: choice.fallbacks ?? [] };
}

function modelsOf({ models: shared = {} }: AgentEntry, { models = {} }: AgentEntry): Agent['models'] {
  const merged = Object.entries(models).map(([name, model]) => {
    const base = shared[name];
    return [name, { ...base, ...model, params: { ...base?.params, ...model.params } }];
  });
  return { ...shared, ...Object.fromEntries(merged) };
}

export function resolveAgent(id: string, defaults: AgentEntry, entry: AgentEntry): Agent {
  const subagents = { ...SUBAGENT_DEFAULTS, ...defaults.subagents, ...entry.subagents };
  return {
    ...DEFAULTS,
    ...defaults,
    ...entry,
    id,
    model: chainOf(entry.model ?? defaults.model),
    models: modelsOf(defaults, entry),
    sandbox: {
      ...SANDBOX_DEFAULTS,
      ...defaults.sandbox,
      ...entry.sandbox,
      limits: { ...defaults.sandbox?.limits, ...entry.sandbox?.limits },
    },
    subagents: { ...subagents, model: chainOf(subagents.model) },
  };
}

/** Applies the operator's ceiling to a timeout in which 0 means none. */
export function cappedTimeout({ subagents: { maxRunTimeoutSeconds: max } }: Agent, seconds: number): number {
  return max === undefined ? seconds : Math.min(seconds || max, max);
}
