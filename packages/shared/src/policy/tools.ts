// Which tools a session has. A tool must pass every layer, so no layer can widen another.

import type { Config } from '../config/config.ts';
import type { Model } from '../config/models.ts';
import { hasNetwork } from '../config/sandbox.ts';
import {
  ASK_USER,
  BUILT_IN_TOOLS,
  COMMAND_TOOLS,
  FILE_TOOLS,
  isBuiltInTool,
  SESSION_TOOL_NAMES,
  WEB_TOOLS,
} from '../config/tool-names.ts';
import type { ToolFilter } from '../config/tool-policy-schema.ts';
import type { Sender, ToolLayer } from '../records/authority.ts';
import type { Conversation } from '../records/session.ts';
import { forbidden, type Refusal } from '../refusal.ts';
import { matchesPattern, own } from '../text.ts';
import { type Actor, isSandboxed, usableModels } from './actor.ts';
import { hasToolGrant } from './grants.ts';

const GROUPS: Record<string, readonly string[]> = {
  'group:fs': FILE_TOOLS,
  'group:runtime': COMMAND_TOOLS,
  'group:web': WEB_TOOLS,
  'group:sessions': [...SESSION_TOOL_NAMES.filter((name) => name !== 'message'), ASK_USER],
};

/** Whatever MCP servers and queue workers add. */
const ADDED_GROUP = 'group:plugins';

const PROFILES = {
  minimal: [],
  coding: ['group:fs', 'group:runtime', 'group:web', 'group:sessions', ADDED_GROUP],
  messaging: ['message', 'group:sessions'],
  full: ['*'],
};

function matchesTool(patterns: string[], tool: string): boolean {
  return patterns.some((pattern) => {
    const group = pattern.toLowerCase();
    return group === ADDED_GROUP
      ? !isBuiltInTool(tool)
      : (own(GROUPS, group)?.includes(tool) ?? matchesPattern(pattern, tool));
  });
}

/** A search shows what these do, so denying one of them denies it too. */
const DENIED_WITH: Record<string, string> = { grep: 'read', glob: 'ls' };

export const isDenied = (deny: string[], tool: string): boolean =>
  [tool, own(DENIED_WITH, tool)].some((name) => name && matchesTool(deny, name));

export const passes = ({ allow, deny }: ToolFilter, tool: string): boolean =>
  (!allow || matchesTool(allow, tool)) && !(deny && isDenied(deny, tool));

/** A filter that can hold back nothing makes no layer, and so does not make a sender restricted. */
export function layer(name: string, { allow, deny, ask }: ToolFilter = {}): ToolLayer[] {
  return (allow && !allow.includes('*')) || deny?.length || ask?.length ? [{ name, allow, deny, ask }] : [];
}

function providerLayers(byProvider: Record<string, ToolFilter> | undefined, models: Model[]): ToolLayer[] {
  if (!byProvider) return [];
  const keys = new Set(models.flatMap(({ provider, ref }) => [provider.id, ref]));
  return [...keys].flatMap((key) => layer('provider', own(byProvider, key)));
}

/** Every layer that applies, in the order in which a missing tool is blamed on one. */
export function layersOf(actor: Actor): ToolLayer[] {
  const { config, agent, session, authority } = actor;
  const policies = [config.tools, agent.tools ?? {}];
  const profile = agent.tools?.profile ?? config.tools.profile ?? 'coding';
  // A turn can fall back to any of its models, and keeps its tools when it does.
  const models = policies.some(({ byProvider }) => byProvider) ? usableModels(actor) : [];
  return [
    { name: 'profile', allow: [...PROFILES[profile], ...policies.flatMap(({ alsoAllow }) => alsoAllow ?? [])] },
    ...policies.flatMap(({ byProvider }) => providerLayers(byProvider, models)),
    ...layer('global', config.tools),
    ...layer('agent', agent.tools),
    ...(authority.restrictions ?? []),
    ...(isSandboxed(actor) ? policies.flatMap(({ sandbox }) => layer('sandbox', sandbox?.tools)) : []),
    ...(session.kind === 'root' ? [] : policies.flatMap(({ subagents }) => layer('subagent', subagents?.tools))),
    ...(session.ceiling ?? []),
  ];
}

/**
 * What a child of this session can never exceed. A delegation grant lifts the agent's own `deny`, and only that.
 * Only a native, local child can have one, so the agent of any other is left out.
 */
export function ceilingFor(parent: Actor, localAgentId?: string): ToolLayer[] {
  const granted = parent.agent.subagents.delegateToolsTo.some((id) => id === localAgentId);
  const distinct = new Map<string, ToolLayer>();
  for (const { name, allow, deny, ask } of layersOf(parent)) {
    const kept = { allow, deny: granted && name === 'agent' ? undefined : deny, ask };
    for (const inherited of layer('inherited', kept)) distinct.set(JSON.stringify(kept), inherited);
  }
  return [...distinct.values()];
}

/** What a channel, a group in it and the policies for this sender take away, if anything. */
export function restrictionsOf(
  config: Config,
  agentId: string,
  where: Conversation,
  sender: Sender,
): ToolLayer[] | undefined {
  const channel = own(config.channels, where.channel);
  const group =
    where.group === undefined ? undefined : (own(channel?.groups, where.group) ?? own(channel?.groups, '*'));
  const forSender = [config.tools, config.agents.get(agentId)?.tools, channel, group].flatMap((scope) =>
    layer('sender', own(scope?.toolsBySender, sender.id) ?? own(scope?.toolsBySender, '*')),
  );
  const layers = [...layer('channel', channel?.tools), ...layer('group', group?.tools), ...forSender];
  return layers.length > 0 ? layers : undefined;
}

/** Why a tool does not apply to this kind of session, whatever its policy. These reasons are not inherited. */
function inapplicableBecause({ config, agent, session }: Actor, tool: string): string | undefined {
  const atLastDepth = session.depth >= agent.subagents.maxSpawnDepth;
  switch (tool) {
    case 'sessions_spawn':
    case 'subagents':
    case 'agents_list':
    case 'sessions_send':
      return atLastDepth ? 'depth' : undefined;
    case 'agents_wait':
      return atLastDepth ? 'depth' : config.tools.swarm.enabled ? undefined : 'swarm';
    case 'sessions_yield':
      return session.collector ? 'collector' : undefined;
    case 'message':
      return session.kind !== 'root' ? 'subagent' : session.conversation ? undefined : 'no channel';
    case ASK_USER:
      return session.attended ? undefined : 'unattended';
    case 'web_fetch':
      return hasNetwork(agent.sandbox.network) ? undefined : 'sandbox.network';
    case 'write':
    case 'edit':
      return isReadOnly(agent, session) ? 'read-only workspace' : undefined;
    default:
      return undefined;
  }
}

export const isReadOnly = (agent: Actor['agent'], session: Actor['session']): boolean =>
  agent.sandbox.workspaceAccess === 'ro' && !session.place?.worktreeOf;

const NOT_GRANTED = "`tools` of the principal's token or role";

/** The layer that takes a tool from this session, or nothing if the session has it. */
export const removedBy = (actor: Actor, tool: string, layers = layersOf(actor)): string | undefined =>
  hasToolGrant(actor.authority.principal, tool)
    ? (layers.find((one) => !passes(one, tool))?.name ?? inapplicableBecause(actor, tool))
    : NOT_GRANTED;

export interface EffectiveTools {
  tools: string[];
  removed: { tool: string; layer: string }[];
}

/** The tools that are known from the configuration. Only an executor knows an MCP server's, so `server__*` stands for them. */
const configuredTools = ({ queueTools, mcpServers }: Config): string[] => [
  ...BUILT_IN_TOOLS,
  ...Object.keys(queueTools),
  ...Object.keys(mcpServers).map((server) => `${server}__*`),
];

export function effectiveTools(actor: Actor, known: readonly string[] = configuredTools(actor.config)): EffectiveTools {
  const layers = layersOf(actor);
  const result: EffectiveTools = { tools: [], removed: [] };
  for (const tool of known) {
    const layer = removedBy(actor, tool, layers);
    if (layer) result.removed.push({ tool, layer });
    else result.tools.push(tool);
  }
  return result;
}

export const toolNotAllowed = (tool: string, layer: string): Refusal =>
  forbidden('tool_not_allowed', `${tool} is not available in this session (removed by: ${layer}).`);
