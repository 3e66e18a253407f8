// What a piece of work needs of the process that does it: entries of the configuration, and folders. Processes differ
// in both, during a rolling restart and across hosts, so one that lacks a need passes the work on.
import type { Command } from './api/commands.ts';
import type { Config } from './config/config.ts';
import { findModel } from './config/models.ts';
import { isBuiltInTool } from './config/tool-names.ts';
import { fieldsOf } from './json.ts';
import type { Run } from './records/run.ts';
import type { Blocked } from './records/run-progress.ts';
import type { Session } from './records/session.ts';

type NeedKind = 'agent' | 'model' | 'tool' | 'project' | 'webhook' | 'channel' | 'profile' | 'folder';
export type Need = `${NeedKind} ${string}`;

/** Longer than any name in a configuration. */
const MAX_NAME_CHARS = 256;

/** Names come from requests that have not been validated yet, so anything but a short text is left out. */
export function needsOf(kind: NeedKind, names: readonly unknown[] = []): Need[] {
  const needs: Need[] = [];
  for (const name of names) {
    if (typeof name !== 'string' || name.length > MAX_NAME_CHARS) continue;
    needs.push(`${kind} ${kind === 'model' || kind === 'tool' ? name.toLowerCase() : name}`);
  }
  return needs;
}

export const isKind = (need: Need, kind: NeedKind): boolean => need.startsWith(`${kind} `);
export const nameOfNeed = (need: Need): string => need.slice(need.indexOf(' ') + 1);

/** The needs that a configuration meets. */
export function offersOf(config: Config): Need[] {
  const agents = [...config.agents.values(), ...config.harnesses.values()];
  const models = [...config.providers.values()].flatMap(({ id, models = [] }) => [
    ...models.flatMap((model) => [model.id, `${id}/${model.id}`]),
    agents[0] && findModel(config, agents[0], `${id}/*`)?.ref,
  ]);
  const aliases = agents.flatMap((agent) => Object.values(agent.models).map(({ alias }) => alias));
  const servers = Object.keys(config.mcpServers).map((server) => `${server}__*`);
  return [
    ...needsOf('agent', [...config.agents.keys(), ...config.harnesses.keys()]),
    ...new Set(needsOf('model', [...models, ...aliases])),
    ...needsOf('tool', [...Object.keys(config.queueTools), ...servers]),
    ...needsOf('project', Object.keys(config.projects)),
    ...needsOf('webhook', Object.keys(config.webhooks)),
    ...needsOf('channel', Object.keys(config.channels)),
    ...needsOf('profile', Object.keys(config.cloudWorkers.profiles)),
  ];
}

/** A provider may take any model id, and only an executor knows the names of an MCP server's tools. */
export function isOffered(offers: ReadonlySet<string>, need: Need): boolean {
  if (offers.has(need)) return true;
  if (isKind(need, 'model')) return offers.has(need.replace(/\/.*/s, '/*'));
  return isKind(need, 'tool') && offers.has(need.replace(/__.*/s, '__*'));
}

export const toolNeeds = (names: readonly unknown[]): Need[] =>
  needsOf(
    'tool',
    names.filter((name) => typeof name === 'string' && !isBuiltInTool(name)),
  );

/** What the configuration must have for a session to take a turn, in this run if one is given. */
export function needsOfSession(session: Session, run?: Run): Need[] {
  const { agentId, settings, harness, conversation, placement } = session;
  return [
    `agent ${agentId}`,
    ...needsOf('model', harness ? [] : [run?.spec.settings?.model ?? settings.model]),
    ...needsOf('channel', [conversation?.channel]),
    ...needsOf('profile', [placement?.profileId]),
  ];
}

const agentInKey = (key: unknown) => (typeof key === 'string' ? /^agent:([^:]+):/.exec(key)?.[1] : undefined);

/** The entries of the configuration that a request's fields name. */
export function needsOfFields(value: unknown): Need[] {
  const { agentId, sessionKey, requesterSessionKey, model, projectId, deliverTo, placement, tools } = fieldsOf(value);
  const { allow } = fieldsOf(tools);
  return [
    ...needsOf('agent', [agentId, agentInKey(sessionKey), agentInKey(requesterSessionKey)]),
    ...needsOf('model', [model]),
    ...needsOf('project', [projectId]),
    ...needsOf('webhook', [fieldsOf(deliverTo).webhook]),
    ...needsOf('profile', [fieldsOf(placement).profileId]),
    ...(Array.isArray(allow) ? toolNeeds(allow.slice(0, MAX_NAME_CHARS)) : []),
  ];
}

/** The entries of the configuration that a request to admission names. */
export function needsOfCommand(command: Command): Need[] {
  if (command.from === 'spawns') return [command, ...command.spawns.map(({ args }) => args)].flatMap(needsOfFields);
  if (command.from === 'tool') return [command, command.args].flatMap(needsOfFields);
  const { body, channel } = fieldsOf(command.action);
  return [
    ...[command.action, body, fieldsOf(body).args, fieldsOf(body).spawn].flatMap(needsOfFields),
    ...needsOf('channel', [channel]),
  ];
}

/** Thrown by work that this process must leave to another. Nothing has failed. */
export class PassOn extends Error {
  readonly needs: Need[];
  /** Why it has to wait, if no replica of the service can do it now. */
  readonly blocked: Blocked | undefined;

  constructor(needs: Need[], blocked?: Blocked) {
    super(blocked?.reason);
    this.needs = needs;
    this.blocked = blocked;
  }
}
