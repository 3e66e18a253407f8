// Resolves a spawn's `cwd`, and finds the workspaces and the worktree that contain it.

import { lstat, realpath, stat } from 'node:fs/promises';
import { devNull } from 'node:os';
import { dirname, join, relative, resolve, sep } from 'node:path';
import { guestWorkspace, type ServiceContext, workingFolderOf } from '@brood/service';
import {
  type Actor,
  childAuthority,
  grantedOf,
  hasOwnWorkspace,
  type InspectedFolder,
  isAdmin,
  isBelow,
  mayRead,
  type ParsedSpawn,
  type Principal,
  placeOf,
} from '@brood/shared';
import { requireFolders } from './bind-folders.ts';

const isInside = (path: string, folder: string): boolean =>
  `${path}${sep}`.startsWith(folder.endsWith(sep) ? folder : `${folder}${sep}`);

/** Whether a path is under `root` and outside every secret folder below `root`, such as a data folder in a workspace. */
export const reaches = (root: string, path: string, secrets: string[]): boolean =>
  isInside(path, root) && !secrets.some((secret) => isInside(path, secret) && !isInside(root, secret));

const withAncestors = (path: string): string[] =>
  dirname(path) === path ? [path] : [path, ...withAncestors(dirname(path))];

/** Where a path leads, whether or not anything is there, so that a link cannot be used to ask what exists elsewhere. */
async function resolveLinks(path: string): Promise<string> {
  for (const above of withAncestors(path)) {
    if (!(await lstat(above).catch(() => undefined))) continue;
    // A link to nothing leads into no workspace.
    return join(await realpath(above).catch(() => devNull), relative(above, path));
  }
  return path;
}

/** A managed worktree of the requester's tree. Short of an admin, only the one it works in or one below it. */
async function worktreeOfTree(
  { store }: ServiceContext,
  parent: Actor | undefined,
  principal: Principal,
  path: string,
): Promise<InspectedFolder['worktree']> {
  const owner = parent && (await store.indexes.ownerOfWorktree(withAncestors(path)));
  if (!parent || owner?.worktree?.status !== 'ready' || !mayRead(principal, owner)) return undefined;
  const { session } = parent;
  const sameTree = (owner.ancestors[0] ?? owner.key) === (session.ancestors[0] ?? session.key);
  const reachable = isAdmin(principal) || owner.key === session.place?.worktreeOf || isBelow(owner, session);
  if (!sameTree || !reachable) return undefined;
  await requireFolders(store, store.folders.of(owner));
  return owner.place;
}

export async function inspectFolder(
  context: ServiceContext,
  spawn: ParsedSpawn,
  cwd: string,
): Promise<InspectedFolder | string> {
  const { parent, target, config } = spawn;
  const { principal } = childAuthority(spawn);
  const { store } = context;
  const own = hasOwnWorkspace(principal) ? guestWorkspace(context.dataDir, principal.id) : undefined;
  const place = parent && placeOf(parent) && workingFolderOf(parent, context.dataDir);
  // A path means what it does on the host where the parent works, or else on one that has the workspace.
  await requireFolders(
    store,
    own && !place?.worktreeOf
      ? [await store.folders.ofGuest(principal.id)]
      : ((parent && store.folders.of(parent.session)) ?? [target && (await store.folders.locate(target.workspace))]),
  );
  const parentRoot = parent && (await resolveLinks(place?.root ?? own ?? parent.agent.workspace));
  const path = await resolveLinks(
    resolve(place?.cwd ?? parentRoot ?? (await resolveLinks(own ?? target?.workspace ?? '')), cwd),
  );
  const worktree = await worktreeOfTree(context, parent, principal, path);
  const secrets = await Promise.all(context.secretPaths.map(resolveLinks));

  const workspaces = new Map<string, string>();
  for (const agent of grantedOf(principal, 'agents', config.agents.values())) {
    const root = await resolveLinks(own ?? agent.workspace);
    if (reaches(root, path, secrets)) workspaces.set(agent.id, root);
  }
  const withinParent = parentRoot !== undefined && reaches(parentRoot, path, secrets);
  // A project that the parent works in is as much its tree's as a worktree is.
  const project = withinParent && parent?.agent === target && place?.project ? place : undefined;
  const folder = {
    path,
    workspaces,
    worktree: worktree ?? project,
    withinParent,
    isOwn: own ? (true as const) : undefined,
  };
  // Do not reveal whether a folder exists where the caller may not look. The rules refuse that location anyway.
  if (!worktree && workspaces.size === 0 && !folder.withinParent && !isAdmin(principal)) return folder;
  // A guest's workspace is made when it is first used.
  if (own && [...workspaces.values()].includes(path)) return folder;
  const found = await stat(path).catch(() => undefined);
  return found?.isDirectory() ? folder : `${JSON.stringify(cwd)} is not a folder`;
}
