// Registering projects, and asking for a worktree to be removed, restored or pushed.
import { realpath, stat } from 'node:fs/promises';
import {
  addProjectSchema,
  type Change,
  createdWorktree,
  invalid,
  notFound,
  own,
  type Principal,
  parseOrRefuse,
  refuse,
  requireScope,
} from '@brood/shared';
import type { Store } from '@brood/store';
import { controlledSession } from './actors.ts';

function requireChangeable(change: Change, principal: Principal, id: string): void {
  requireScope(principal, 'operator.admin');
  if (own(change.config.projects, id))
    refuse(invalid('name_taken', `id: "${id}" is set in the configuration file, under projects.`));
}

/** Registering an id again replaces it. */
export async function addProject(store: Store, change: Change, principal: Principal, body: unknown) {
  requireScope(principal, 'operator.admin');
  const asked = parseOrRefuse(addProjectSchema, body);
  requireChangeable(change, principal, asked.id);
  const found = await stat(asked.path).catch(() => undefined);
  if (!found?.isDirectory())
    refuse(invalid('invalid_request', `path: ${asked.path} is not a folder where Brood runs.`));
  const path = await realpath(asked.path);
  const project = { ...asked, path, folderId: store.folders.idOfLocal(path) };
  change.add({ type: 'register', id: project.id, project });
  return project;
}

export async function removeProject(store: Store, change: Change, principal: Principal, id: string) {
  requireChangeable(change, principal, id);
  const project =
    (await store.records.projects(change.config)).find((one) => one.id === id) ?? refuse(notFound('The project'));
  change.add({ type: 'register', id });
  return project;
}

export async function orderWorktree(
  store: Store,
  change: Change,
  principal: Principal,
  key: string,
  order: 'remove' | 'restore',
) {
  const session = await controlledSession(store, principal, key);
  const worktree = createdWorktree(session) ?? refuse(notFound("The session's worktree"));
  if (order === 'remove' && (session.open.length > 0 || (await store.indexes.hasWorkBelow(key)))) {
    refuse(invalid('worktree_in_use', 'A run is still at work in that worktree. Wait for it, or cancel it.'));
  }
  change.saveSession(session, { worktree: { ...worktree, order, error: undefined } });
  change.add({ type: 'enqueue', kind: 'worktree', id: key });
  return { sessionKey: key };
}

export async function pushWorktree(store: Store, change: Change, principal: Principal, key: string) {
  const session = await controlledSession(store, principal, key);
  // It acts outside Brood, with the operator's credentials.
  requireScope(principal, 'operator.write');
  if (!createdWorktree(session)) refuse(notFound("The session's worktree"));
  change.saveSession(session, { push: { last: session.push?.last, request: change.newId() } });
  change.add({ type: 'enqueue', kind: 'push', id: key });
  return { sessionKey: key };
}
