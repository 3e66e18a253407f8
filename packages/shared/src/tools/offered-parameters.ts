// A model is shown only the parameters that its session can use.

import type { SessionToolName } from '../config/tool-names.ts';
import { isAdmin } from '../policy/access.ts';
import { type Actor, isInOwnWorkspace, isRestricted, isSandboxed, offersVisible } from '../policy/actor.ts';
import { mayHaveProjects } from '../policy/grants.ts';
import { seesOnlySubtree, spawnableAgents } from '../policy/visibility.ts';
import { whyHarnessForbidden } from '../spawn/harness-rules.ts';
import { hasThreads } from '../spawn/request.ts';

/** Accepted so that calls written for other systems work, but of no use to a model. */
const NEVER_OFFERED: Partial<Record<SessionToolName, string[]>> = {
  sessions_spawn: ['attachAs'],
  subagents: ['target'],
  message: ['action'],
};

export const mayPause = ({ run, session }: Actor): boolean => run?.spec.kind === 'child' && !session.collector;

/** A model has no use for `sessions` unless it can place a child. */
export const offersPlacement = (actor: Actor): boolean =>
  Object.keys(actor.config.cloudWorkers.profiles).length > 0 &&
  isAdmin(actor.authority.principal) &&
  offersVisible(actor) &&
  !actor.session.machineOf;

export const offersHarnesses = (actor: Actor): boolean =>
  actor.config.harnesses.size > 0 && !actor.session.machineOf && !whyHarnessForbidden(actor, actor.authority);

const offersWorktrees = (actor: Actor, hasProjects: boolean): boolean =>
  !isRestricted(actor) &&
  !actor.session.machineOf &&
  (!isInOwnWorkspace(actor) || (hasProjects && mayHaveProjects(actor.authority.principal)));

/** The parameters to leave out of each session tool, given the tools that the session has. */
export function hiddenParameters(
  actor: Actor,
  tools: ReadonlySet<string>,
  hasProjects = false,
): Partial<Record<SessionToolName, string[]>> {
  const { session, run, agent } = actor;
  const restricted = isRestricted(actor);
  const mayMove = !restricted && !session.machineOf;
  const unless = (usable: unknown, ...names: string[]) => (usable ? [] : names);
  return {
    ...NEVER_OFFERED,
    sessions_spawn: [
      ...(NEVER_OFFERED.sessions_spawn ?? []),
      ...unless(
        agent.subagents.requireAgentId || offersHarnesses(actor) || (!restricted && spawnableAgents(actor).length > 1),
        'agentId',
      ),
      ...unless(run?.progress.participants, 'user'),
      ...unless(offersHarnesses(actor), 'runtime', 'resumeSessionId', 'streamTo'),
      ...unless(mayMove, 'cwd'),
      ...unless(
        offersWorktrees(actor, hasProjects),
        'worktree',
        'worktreeName',
        'worktreeBaseRef',
        'worktreeCarryChanges',
      ),
      ...unless(mayMove && hasProjects && mayHaveProjects(actor.authority.principal), 'projectId'),
      ...unless(mayMove && offersVisible(actor), 'projectGitUrl'),
      ...unless(tools.has('exec'), 'check'),
      ...unless(offersPlacement(actor), 'placement'),
      ...unless(!session.machineOf, 'attachments'),
      ...unless(offersVisible(actor), 'visible', 'group'),
      ...unless(hasThreads(actor), 'thread', 'mode'),
      ...unless(session.kind === 'root', 'completionTarget'),
      ...unless(!isSandboxed(actor), 'sandbox'),
      ...unless(tools.has('agents_wait'), 'collect', 'groupId'),
    ],
    sessions_yield: unless(mayPause(actor), 'waitFor'),
    sessions_send: unless(session.kind === 'root' && !seesOnlySubtree(actor), 'agentId'),
  };
}
