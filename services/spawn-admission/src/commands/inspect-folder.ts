// What a spawn's `cwd` turns out to be.

import { lstat, realpath, stat } from 'node:fs/promises';
import { devNull } from 'node:os';
import { dirname, join, relative, resolve, sep } from 'node:path';
import type { ServiceContext } from '@brood/service';
import {
  type Actor,
  type Asking,
  childAuthority,
  type Folder,
  isAdmin,
  isBelow,
  mayRead,
  type Principal,
} from '@brood/shared';

const isInside = (path: string, folder: string): boolean =>
  `${path}${sep}`.startsWith(folder.endsWith(sep) ? folder : `${folder}${sep}`);

/** Whether `root` holds a path with nothing secret between the two, as the data folder in a workspace would be. */
export const reaches = (root: string, path: string, secrets: string[]): boolean =>
  isInside(path, root) && !secrets.some((secret) => isInside(path, secret) && !isInside(root, secret));

const andAbove = (path: string): string[] => (dirname(path) === path ? [path] : [path, ...andAbove(dirname(path))]);

/** Where a path leads, whether or not anything is there, so that a link cannot be used to ask what exists elsewhere. */
async function real(path: string): Promise<string> {
  for (const above of andAbove(path)) {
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
): Promise<Folder['worktree']> {
  const owner = parent && (await store.indexes.ownerOfWorktree(andAbove(path)));
  if (!parent || owner?.worktree?.status !== 'ready' || !mayRead(principal, owner)) return undefined;
  const { session } = parent;
  const sameTree = (owner.ancestors[0] ?? owner.key) === (session.ancestors[0] ?? session.key);
  const reachable = isAdmin(principal) || owner.key === session.place?.worktreeOf || isBelow(owner, session);
  return sameTree && reachable ? owner.place : undefined;
}

export async function inspectFolder(context: ServiceContext, asking: Asking, cwd: string): Promise<Folder | string> {
  const { parent, target, config } = asking;
  const { principal } = childAuthority(asking);
  const parentRoot = parent && (await real(parent.session.place?.root ?? parent.agent.workspace));
  const path = await real(
    resolve(parent?.session.place?.cwd ?? parentRoot ?? (await real(target?.workspace ?? '')), cwd),
  );
  const worktree = await worktreeOfTree(context, parent, principal, path);
  const secrets = await Promise.all(context.secretPaths.map(real));

  const workspaces = new Map<string, string>();
  for (const agent of config.agents.values()) {
    const root = await real(agent.workspace);
    if (reaches(root, path, secrets)) workspaces.set(agent.id, root);
  }
  const withinParent = parentRoot !== undefined && reaches(parentRoot, path, secrets);
  // A project that the parent works in is as much its tree's as a worktree is.
  const project =
    withinParent && parent?.agent === target && parent?.session.place?.project ? parent.session.place : undefined;
  const folder = { path, workspaces, worktree: worktree ?? project, withinParent };
  // What exists where a caller may not look is not told: the rules refuse the place itself.
  if (!worktree && workspaces.size === 0 && !folder.withinParent && !isAdmin(principal)) return folder;
  const found = await stat(path).catch(() => undefined);
  return found?.isDirectory() ? folder : `${JSON.stringify(cwd)} is not a folder`;
}
