// Every rule on how a spawn's parameters combine, and on who may use them. The first rule that is violated decides.

import { NO_MODEL_ADVICE } from '../config/models.ts';
import { isAdmin, isGuest } from '../policy/access.ts';
import { isRestricted, isSandboxed } from '../policy/actor.ts';
import { grantedAgents } from '../policy/grants.ts';
import { spawnableAgents } from '../policy/visibility.ts';
import { participantId } from '../records/authority.ts';
import { without } from '../validation/tool-arguments.ts';
import { attachmentsProblem } from './attachments.ts';
import { childAuthority, childSettings, participantsOf } from './child-settings.ts';
import { AGENT_GRANT_RULE, PROJECT_GRANT_RULES } from './grant-rules.ts';
import { HARNESS_RULES } from './harness-rules.ts';
import { LOCATION_RULES, PLACED_PARENT_RULE } from './location-rules.ts';
import { hasThreads, type SpawnRequest } from './request.ts';
import {
  forbiddenSpawn,
  invalidSpawn,
  isSet,
  LOCATION,
  type ParameterName,
  type SpawnRule,
  setAmong,
  type Violation,
  WORKTREE,
} from './violation.ts';

/** `name` cannot be used with any of `others`. The fix drops `name`, or with `wins` the others. */
const excludes =
  (name: ParameterName, others: ParameterName[], { wins = false } = {}): SpawnRule =>
  ({ args }) => {
    const clashing = isSet(args, name) ? setAmong(args, others) : [];
    if (clashing.length === 0) return false;
    const show = (one: ParameterName) => (typeof args[one] === 'object' ? one : `${one}=${args[one]}`);
    const error = `${show(name)} cannot be combined with ${clashing.map(show).join(', ')}.`;
    return invalidSpawn('incompatible_parameters', error, without(args, wins ? clashing : [name]));
  };

const needs =
  (names: ParameterName[], required: 'worktree' | 'collect', fix: 'add' | 'drop'): SpawnRule =>
  ({ args }) => {
    const set = args[required] ? [] : setAmong(args, names);
    const fixed = fix === 'add' ? { ...args, [required]: true } : without(args, set);
    return (
      set.length > 0 && invalidSpawn('incompatible_parameters', `${set.join(', ')}: needs ${required}=true.`, fixed)
    );
  };

const NOT_WHEN_VISIBLE: ParameterName[] = ['thread', 'mode', 'thinking', 'lightContext', 'attachments'];

const COMBINATIONS: SpawnRule[] = [
  ({ args: { placement } }) => {
    const { kind = 'local', ...selectors } = placement ?? {};
    if (kind === 'profile')
      return !selectors.profileId && invalidSpawn('invalid_placement', 'placement.profileId: is required.');
    const named = Object.keys(selectors).join(', ');
    return (
      named !== '' &&
      invalidSpawn('invalid_placement', `placement: ${named} needs kind "profile"; a local one takes none.`)
    );
  },
  ({ args }) => {
    const set = args.visible ? [] : setAmong(args, ['group', 'projectGitUrl', 'placement']);
    const cleared = without(args, [
      ...NOT_WHEN_VISIBLE,
      'attachAs',
      'completionTarget',
      'collect',
      'groupId',
      'runtime',
      'resumeSessionId',
      'streamTo',
    ]);
    const error = `Parameters require visible=true: ${set.join(', ')}. Drop them for a hidden child, or if the user wants a separate session, make it visible.`;
    return set.length > 0 && invalidSpawn('requires_visible', error, { ...cleared, visible: true });
  },
  excludes('runtime', [
    'context',
    ...WORKTREE,
    'projectId',
    'collect',
    'visible',
    'lightContext',
    'completionTarget',
    'sandbox',
    'outputSchema',
  ]),
  excludes('visible', NOT_WHEN_VISIBLE, { wins: true }),
  excludes('collect', ['thread', 'mode', 'visible']),
  excludes('completionTarget', ['collect', 'visible', 'thread', 'mode', 'expectsCompletionMessage']),
  excludes('cwd', ['projectId', 'projectGitUrl']),
  excludes('projectId', ['projectGitUrl'], { wins: true }),
  excludes('worktreeCarryChanges', ['worktreeBaseRef', 'projectGitUrl']),
  needs(['worktreeName', 'worktreeBaseRef', 'worktreeCarryChanges', 'placement'], 'worktree', 'add'),
  needs(['groupId'], 'collect', 'drop'),
  ({ args }) =>
    args.projectId !== undefined &&
    !args.visible &&
    !args.worktree &&
    invalidSpawn('incompatible_parameters', 'projectId: a hidden child needs worktree=true.', {
      ...args,
      worktree: true,
    }),
  ({ args }) =>
    args.mode === 'session' &&
    !args.thread &&
    invalidSpawn('incompatible_parameters', 'mode=session needs thread=true. Use mode="run".', {
      ...args,
      mode: 'run',
    }),
  ({ args }) => {
    const problem = attachmentsProblem(args);
    return problem !== undefined && invalidSpawn('invalid_attachments', problem);
  },
  ({ facts: { outputSchemaProblem: problem } }) =>
    problem !== undefined && invalidSpawn('invalid_output_schema', `outputSchema: ${problem}`),
];

const AGENT: SpawnRule[] = [
  ({ args, parent }) =>
    parent?.agent.subagents.requireAgentId &&
    !args.agentId &&
    forbiddenSpawn('agent_required', `agentId is required. Choose from: ${spawnableAgents(parent).join(', ')}.`, {
      ...args,
      agentId: parent.agent.id,
    }),
  ({ args, parent }) => {
    if (!parent || !isRestricted(parent)) return false;
    const otherAgent: ParameterName[] = (args.agentId ?? parent.agent.id) === parent.agent.id ? [] : ['agentId'];
    const set = [...otherAgent, ...setAmong(args, ['visible', 'group', 'runtime', ...LOCATION, ...WORKTREE])];
    const error = `This sender's tools are restricted, so it may spawn only hidden helpers of the same agent, without ${set.join(', ')}.`;
    return set.length > 0 && forbiddenSpawn('restricted_sender', error, without(args, set));
  },
  AGENT_GRANT_RULE,
  ...HARNESS_RULES,
  ({ args, parent, target, config, authority }) => {
    if (args.runtime === 'acp') return false;
    const allowed = parent ? spawnableAgents(parent) : grantedAgents(config, authority.principal);
    if (target && allowed.includes(target.id)) return false;
    const choices = `Choose from: ${allowed.join(', ')}.`;
    return target
      ? forbiddenSpawn(
          'agent_not_allowed',
          `agentId: subagents.allowAgents does not permit "${target.id}". ${choices}`,
          without(args, ['agentId']),
        )
      : invalidSpawn(
          'unknown_agent',
          `agentId: there is no agent ${JSON.stringify(args.agentId)}. ${choices}`,
          without(args, ['agentId']),
        );
  },
  ({ args, parent, target }) =>
    args.context === 'fork' &&
    parent?.agent !== target &&
    invalidSpawn('fork_unavailable', 'context=fork needs a requester session of the same agent.', {
      ...args,
      context: 'isolated',
    }),
];

export function childIsSandboxed(request: SpawnRequest): boolean {
  const forGuest = isGuest(childAuthority(request).principal) || isGuest(request.authority.principal);
  return request.args.runtime !== 'acp' && (request.target?.sandbox.mode !== 'off' || forGuest);
}

function cwdProblem(request: SpawnRequest): string | undefined {
  const { args, facts, parent, target } = request;
  if (typeof facts.folder !== 'object') return undefined;
  const { workspaces, worktree, withinParent } = facts.folder;
  if (worktree) return undefined;
  if (childIsSandboxed(request) && !workspaces.has(target?.id ?? '')) {
    const whose = facts.folder.isOwn ? "its guest's own" : "its agent's";
    return `a sandboxed child's must lie in ${whose} workspace, or in a managed worktree of its tree`;
  }
  if (isAdmin(childAuthority(request).principal)) return undefined;
  if ((args.visible || !parent) && workspaces.size === 0)
    return "only an admin may choose one outside the agents' workspaces";
  return parent && !withinParent ? 'it lies outside what the requester can reach' : undefined;
}

const AUTHORITY: SpawnRule[] = [
  (request) => {
    const { args } = request;
    const ids = participantsOf(request).map(participantId);
    if (args.user === undefined ? ids.length === 1 : ids.includes(args.user)) return false;
    const error = `user: must name the participant that the child acts for, one of ${JSON.stringify(ids)}.`;
    return forbiddenSpawn('user_required', error, ids.length === 1 ? without(args, ['user']) : undefined);
  },
  (request) =>
    request.args.visible &&
    isGuest(childAuthority(request).principal) &&
    forbiddenSpawn(
      'scope_required',
      'visible=true needs the operator.write scope.',
      without(request.args, ['visible', 'group']),
    ),
  (request) =>
    request.parent &&
    isSandboxed(request.parent) &&
    !childIsSandboxed(request) &&
    forbiddenSpawn('sandbox_required', 'A sandboxed session cannot spawn an unsandboxed one.'),
  (request) =>
    request.args.sandbox === 'require' &&
    !childIsSandboxed(request) &&
    forbiddenSpawn('sandbox_required', `sandbox=require: the agent "${request.target?.id}" is not sandboxed.`),
  ({ args, facts }) =>
    typeof facts.folder === 'string' && invalidSpawn('invalid_cwd', `cwd: ${facts.folder}.`, without(args, ['cwd'])),
  (request) => {
    const problem = cwdProblem(request);
    return (
      problem !== undefined && forbiddenSpawn('cwd_not_allowed', `cwd: ${problem}.`, without(request.args, ['cwd']))
    );
  },
];

export const unpricedRefusal = (model: string): Violation =>
  invalidSpawn(
    'unpriced_model',
    `A dollar budget applies, but ${model} has no price. Give the model a cost, or cap tokens.`,
  );

const AVAILABILITY: SpawnRule[] = [
  ({ args, parent }) =>
    args.thread &&
    !(parent && hasThreads(parent)) &&
    invalidSpawn('threads_unavailable', 'thread=true: this conversation has no threads. Use mode="run".', {
      ...without(args, ['thread']),
      mode: 'run',
    }),
  ({ args, config }) =>
    args.collect &&
    !config.tools.swarm.enabled &&
    forbiddenSpawn('swarm_disabled', 'collect=true: tools.swarm is disabled.', without(args, ['collect', 'groupId'])),
  ({ args, parent }) =>
    args.completionTarget &&
    !parent &&
    invalidSpawn(
      'incompatible_parameters',
      'completionTarget needs a requester session.',
      without(args, ['completionTarget']),
    ),
  ...PROJECT_GRANT_RULES,
  ...LOCATION_RULES,
  (request) => {
    if (!request.target || request.args.runtime === 'acp' || childSettings(request, request.target)) return false;
    const { models } = childAuthority(request).principal;
    return models
      ? forbiddenSpawn('model_not_allowed', `model: this principal may use only ${models.join(', ')}.`)
      : invalidSpawn('no_model', NO_MODEL_ADVICE);
  },
  ({ facts: { unpricedModel } }) => unpricedModel !== undefined && unpricedRefusal(unpricedModel),
];

export const RULES: SpawnRule[] = [PLACED_PARENT_RULE, ...COMBINATIONS, ...AGENT, ...AUTHORITY, ...AVAILABILITY];
