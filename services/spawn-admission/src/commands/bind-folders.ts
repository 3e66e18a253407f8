// Ties a new session to the very folders that it will work in, so that it never goes on at the same path on another host.
import { type Change, needsOf, type Session, type SpawnRequest } from '@brood/shared';
import type { Store } from '@brood/store';

/** Passes the request on unless this process sees these folders. */
export const requireFolders = (store: Store, ids: (string | undefined)[] | undefined): Promise<void> =>
  store.needs.require('spawn-admission', needsOf('folder', ids));

async function foldersOfChild(store: Store, child: Session, request: SpawnRequest): Promise<string[] | undefined> {
  const { args, parent, target, facts } = request;
  const source = child.worktree?.status === 'requested' ? child.worktree.request.source : undefined;
  // Any provisioner can clone, and adds its own data folder.
  if (source && 'gitUrl' in source) return undefined;
  const { cwd, worktreeOf } = source ?? child.place ?? {};
  const inherited = parent && store.folders.of(parent.session);
  if (worktreeOf) {
    const owner =
      worktreeOf === parent?.session.place?.worktreeOf ? parent.session : await store.records.session(worktreeOf);
    return owner && store.folders.of(owner);
  }
  const path = cwd ?? target?.workspace ?? '';
  if (inherited && path === (parent.session.place?.cwd ?? parent.agent.workspace)) return inherited;
  const registered = facts.projects?.find(({ id }) => id === args.projectId)?.folderId;
  // A `cwd` has been resolved here.
  const id =
    args.cwd === undefined
      ? (registered ?? (await store.folders.locate(path, inherited?.[0])))
      : store.folders.idOfLocal(path);
  return id ? [id] : undefined;
}

export async function bindChild(store: Store, change: Change, child: Session, request: SpawnRequest): Promise<void> {
  const folders = await foldersOfChild(store, child, request);
  if (folders) change.saveSession(child, { folders });
}

/** For the root sessions that a change creates. A `place` has been resolved here. */
export async function bindRoots(store: Store, change: Change): Promise<void> {
  for (const { before, after } of [...change.sessions.values()]) {
    if (before.version > 0 || after?.kind !== 'root' || after === before || after.remainsOf || store.folders.of(after))
      continue;
    const { place, agentId } = after;
    const id = place ? store.folders.idOfLocal(place.cwd) : await store.folders.locate(change.agent(agentId).workspace);
    if (id) change.saveSession(after, { folders: [id] });
  }
}
