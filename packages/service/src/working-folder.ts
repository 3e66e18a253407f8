import { join, relative } from 'node:path';
import { type Actor, hasOwnWorkspace, placeOf, type WorkingFolder } from '@brood/shared';
import { guestWorkspace } from './data-folder.ts';

/** Where a session's tools run on this host. */
export function workingFolderOf(actor: Actor, dataDir: string): WorkingFolder {
  const { agent, authority, session } = actor;
  const place = placeOf(actor);
  if (place?.own) {
    // Its stored paths are out of date if the data folder has been restored elsewhere.
    const root = guestWorkspace(dataDir, session.principalId);
    return { ...place, root, cwd: join(root, relative(place.root, place.cwd)) };
  }
  if (place) return place;
  const root = hasOwnWorkspace(authority.principal) ? guestWorkspace(dataDir, authority.principal.id) : agent.workspace;
  return { root, cwd: root };
}
