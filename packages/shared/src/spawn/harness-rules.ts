// A harness runs outside the sandbox with tools of its own, so it is only for a requester whom nothing confines.
import { isGuest } from '../policy/access.ts';
import { type Actor, isRestricted, isSandboxed } from '../policy/actor.ts';
import { askRulesOf } from '../policy/ask.ts';
import { passes } from '../policy/tools.ts';
import type { Authority } from '../records/authority.ts';
import { without } from '../validation/tool-arguments.ts';
import { childAuthority } from './child-settings.ts';
import type { Spawner } from './request.ts';
import { forbiddenSpawn, invalidSpawn, type SpawnRule } from './violation.ts';

const HARNESS_TOOLS = ['read', 'write', 'edit', 'exec'];

export const HARNESS_UNDER_CAP = "budget: a harness's spending cannot be capped, so it cannot run under a budget.";

/** Why a harness could not keep to this requester's limits, if so. */
export function whyHarnessForbidden(parent: Actor | undefined, { principal }: Authority): string | undefined {
  if (isGuest(principal)) return 'it needs the operator.write scope';
  if (principal.models) return "it cannot keep to this principal's models";
  if (!parent) return undefined;
  if (isSandboxed(parent)) return 'a sandboxed session cannot start one';
  if (HARNESS_TOOLS.some((tool) => askRulesOf(parent, tool).length > 0))
    return "it cannot keep to this session's tools.ask";
  const inheritsAll = HARNESS_TOOLS.every(
    (tool) => parent.session.ceiling?.every((layer) => passes(layer, tool)) ?? true,
  );
  return isRestricted(parent) || !inheritsAll ? "it cannot keep to this session's inherited tool limits" : undefined;
}

/** Names the record that says who may resume a harness's session. */
export const harnessSessionKey = (owner: string, harnessId: string, sessionId: string): string =>
  `harness ${JSON.stringify([owner, harnessId, sessionId])}`;

export const harnessOwner = ({ parent, authority }: Spawner): string => parent?.session.key ?? authority.principal.id;

const RULES: SpawnRule[] = [
  ({ args, target, config }) => {
    if (target) return false;
    const choices = [...config.harnesses.keys()].join(', ');
    const error = choices
      ? `agentId: with runtime=acp, choose from: ${choices}.`
      : 'runtime=acp: acp.allowedAgents lists no harness.';
    return forbiddenSpawn('acp_not_allowed', error, without(args, ['runtime', 'agentId']));
  },
  (request) => {
    const reason =
      whyHarnessForbidden(request.parent, request.authority) ?? whyHarnessForbidden(undefined, childAuthority(request));
    const error = `runtime=acp: a harness runs outside the sandbox, and ${reason}.`;
    return (
      reason !== undefined && forbiddenSpawn('acp_not_allowed', error, without(request.args, ['runtime', 'agentId']))
    );
  },
  ({ args }) =>
    args.tools && invalidSpawn('incompatible_parameters', 'tools: a harness has its own, which cannot be narrowed.'),
  ({ args }) =>
    args.check !== undefined &&
    invalidSpawn('incompatible_parameters', 'check: a harness runs its own commands. Ask for the check in the task.'),
  ({ args, parent, config }) => {
    const { tokens, usd } = config.budgets.tree;
    // The cap on tokens that every tree has by default is a backstop for Brood's own model calls.
    const inherited = parent?.run?.spec.accounts.some(
      (account, depth) => depth > 0 || account.tokens !== tokens || account.usd !== undefined,
    );
    const capped = args.budget !== undefined || usd !== undefined || inherited;
    return capped && invalidSpawn('acp_budget', HARNESS_UNDER_CAP);
  },
  ({ args, facts }) =>
    args.resumeSessionId !== undefined &&
    !facts.harnessSession &&
    forbiddenSpawn(
      'acp_session_not_found',
      'resumeSessionId: this requester has no such session with that harness.',
      without(args, ['resumeSessionId']),
    ),
];

export const HARNESS_RULES: SpawnRule[] = RULES.map(
  (rule) => (request) => request.args.runtime === 'acp' && rule(request),
);
