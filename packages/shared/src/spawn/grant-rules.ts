// Rules on what the principal that a child acts for has been granted.
import { placeOf } from '../policy/actor.ts';
import { hasOwnWorkspace, isGranted, notGranted } from '../policy/grants.ts';
import { without } from '../validation/tool-arguments.ts';
import { childAuthority } from './child-settings.ts';
import type { SpawnRequest } from './request.ts';
import { forbiddenSpawn, type SpawnRule, WORKTREE } from './violation.ts';

export const AGENT_GRANT_RULE: SpawnRule = (request) => {
  const { principal } = childAuthority(request);
  const id = request.target?.id ?? request.args.agentId;
  return id !== undefined && !isGranted(principal, 'agents', id) && notGranted(principal, 'agents', 'agentId', id);
};

function startsInWorktree({ args, parent, target, facts: { folder } }: SpawnRequest): boolean {
  if (args.cwd !== undefined) return typeof folder === 'object' && folder.worktree?.worktreeOf !== undefined;
  return parent !== undefined && parent.agent === target && placeOf(parent)?.worktreeOf !== undefined;
}

export const PROJECT_GRANT_RULES: SpawnRule[] = [
  ...(['projectId', 'projectGitUrl'] as const).map(
    (field): SpawnRule =>
      (request) => {
        const { principal } = childAuthority(request);
        const name = request.args[field];
        return (
          name !== undefined &&
          !isGranted(principal, 'projects', name) &&
          notGranted(principal, 'projects', field, name)
        );
      },
  ),
  // The provisioner would read the guest's repository outside the sandbox, and a repository can point to any other.
  (request) =>
    request.args.worktree &&
    request.args.projectId === undefined &&
    hasOwnWorkspace(childAuthority(request).principal) &&
    !startsInWorktree(request) &&
    forbiddenSpawn(
      'project_not_allowed',
      "worktree=true: a guest's own workspace has no worktrees. Give the projectId of a project that is under `projects` of its token or role.",
      without(request.args, WORKTREE),
    ),
  (request) =>
    request.args.worktreeCarryChanges &&
    request.args.projectId !== undefined &&
    hasOwnWorkspace(childAuthority(request).principal) &&
    forbiddenSpawn(
      'project_not_allowed',
      "worktreeCarryChanges: a guest gets only what is committed in a project. Without projectId, a worktree's own changes can be carried.",
      without(request.args, ['worktreeCarryChanges']),
    ),
];
