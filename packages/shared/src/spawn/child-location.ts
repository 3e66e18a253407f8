// Where the child of an admitted spawn will work.
import { join, relative } from 'node:path';
import type { Agent } from '../config/agents.ts';
import { resolveMachineChoice } from '../config/placement.ts';
import type { Project } from '../config/projects.ts';
import { isAdmin } from '../policy/access.ts';
import { isRestricted, placeOf } from '../policy/actor.ts';
import { hasOwnWorkspace } from '../policy/grants.ts';
import type { Check } from '../records/check.ts';
import type { Placement, WorkingFolder, WorktreeSetup } from '../records/location.ts';
import type { SessionLocation } from '../records/session.ts';
import { own } from '../text.ts';
import { childAuthority } from './child-settings.ts';
import type { SpawnRequest } from './request.ts';

/** Where the child works, or what its worktree is made from. */
function childFolderOf(
  { args, facts: { folder, projects, harnessSession }, parent }: SpawnRequest,
  target: Agent,
): WorkingFolder | undefined {
  const project = projects?.find(({ id }) => id === args.projectId);
  if (project) return { root: project.path, cwd: project.path, project: { id: project.id } };
  // A harness finds a session again only in the folder where it began.
  if (harnessSession) return { root: harnessSession.cwd, cwd: harnessSession.cwd };
  if (typeof folder === 'object') {
    const { path, worktree, workspaces, isOwn } = folder;
    return worktree ? { ...worktree, cwd: path } : { root: workspaces.get(target.id) ?? path, cwd: path, own: isOwn };
  }
  const place = parent && placeOf(parent);
  return parent?.agent === target && (place?.worktreeOf || place?.project || isRestricted(parent)) ? place : undefined;
}

/** The project that was chosen, else the one registered for that very folder. */
function projectAt({ facts: { projects = [] } }: SpawnRequest, cwd: string, chosen?: string): Project | undefined {
  return projects.find(({ id }) => id === chosen) ?? projects.find(({ path }) => path === cwd);
}

function setupOf(request: SpawnRequest, project: Project | undefined): WorktreeSetup | undefined {
  if (project?.setup) return { command: project.setup, projectPath: project.path };
  return isAdmin(childAuthority(request).principal) ? 'script' : undefined;
}

/** The spawn's check, else that of the project which the child works in. */
export function checkOf(request: SpawnRequest, target: Agent): Check | undefined {
  const { args, parent } = request;
  if (args.check !== undefined) return { command: args.check };
  if (args.runtime === 'acp' || args.projectGitUrl !== undefined) return undefined;
  const place = parent?.session.machineOf ? parent.session.place : childFolderOf(request, target);
  if (!place && hasOwnWorkspace(childAuthority(request).principal)) return undefined;
  const cwd = place?.cwd ?? target.workspace;
  const project = projectAt(request, cwd, place?.project?.id);
  if (!project?.check) return undefined;
  // A child may start deeper in its parent's project, whose check still runs in the project's folder.
  const above = args.projectId === undefined && project.path !== cwd ? parent?.session : undefined;
  const workdir = above?.place && join(relative(cwd, above.place.cwd), above.check?.workdir ?? '');
  return { command: project.check, workdir, ofProject: true };
}

function placementOf({ args, config }: SpawnRequest): Placement | undefined {
  const { profileId = '', ...wanted } = args.placement ?? {};
  const profile = own(config.cloudWorkers.profiles, profileId);
  const choice = profile && resolveMachineChoice(profile, wanted);
  return choice?.ok ? { profileId, ...choice.value, machine: { status: 'absent' } } : undefined;
}

/** `id` is the unique part of the child's session key. */
export function childLocation(request: SpawnRequest, target: Agent, id: string, key: string): SessionLocation {
  const { args, parent } = request;
  if (parent?.session.machineOf) return { place: parent.session.place, machineOf: parent.session.machineOf };
  const place = childFolderOf(request, target);
  // A clone is shared by everyone who names it, so nobody works in it directly.
  if (!args.worktree && args.projectGitUrl === undefined) return { place };

  const name = args.worktreeName ?? args.taskName?.replaceAll('_', '-') ?? id.slice(0, 8);
  const cwd = place?.cwd ?? target.workspace;
  const project = projectAt(request, cwd, place?.project?.id);
  const checkout = { cwd, worktreeOf: place?.worktreeOf, project: project ? { id: project.id } : place?.project };
  const [source, setup] =
    args.projectGitUrl === undefined
      ? [checkout, setupOf(request, project)]
      : [{ gitUrl: args.projectGitUrl }, setupOf(request, undefined)];
  const placement = placementOf(request);
  const { principal } = childAuthority(request);
  const guestId = hasOwnWorkspace(principal) ? principal.id : undefined;
  return {
    worktree: {
      status: 'requested',
      request: { id, name, baseRef: args.worktreeBaseRef, carryChanges: args.worktreeCarryChanges, guestId, source },
      setup,
    },
    ...(placement && { placement, machineOf: key }),
  };
}
