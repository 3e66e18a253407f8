import { basename, join } from 'node:path';
import { isWithin, type LocalMachineOptions } from '@brood/machines';
import { type ServiceContext, writtenSecretsFolder } from '@brood/service';
import { type Actor, hasOwnWorkspace, isSandboxed } from '@brood/shared';

/** Every sandbox sees /usr, so a workspace or a project that lies there has to be hidden from a guest by name. */
function foldersInSystem({ config: { agents, projects }, authority }: Actor): string[] {
  if (!hasOwnWorkspace(authority.principal)) return [];
  const folders = [
    ...[...agents.values()].map(({ workspace }) => workspace),
    ...Object.values(projects).map(({ path }) => path),
  ];
  return folders.filter((folder) => folder.startsWith('/usr/'));
}

/** What the tools of a session that works in `root` must not read. `sharedFolders` are the operator's, outside it. */
export function hidingFor(
  { secretPaths, dataDir }: ServiceContext,
  actor: Actor,
  root: string,
  sharedFolders: string[],
): Pick<LocalMachineOptions, 'hidden' | 'secrets'> {
  const { agent, session } = actor;
  const { place } = session;
  if (!isSandboxed(actor)) {
    // Its commands can read anything, so this only keeps the likeliest keys from slipping into a transcript.
    const own = place?.project && !place.worktreeOf ? [join(root, '.env'), join(place.cwd, '.env')] : [];
    return { hidden: [...secretPaths, ...own], secrets: false };
  }
  // A worktree or a guest's workspace has one owner. Elsewhere, what one conversation wrote is a secret to the next.
  const owner = place?.worktreeOf || isWithin(dataDir, root) ? root : (session.ancestors[0] ?? session.key);
  return {
    // In its own folder, `.env` is one more secret file, which it may be allowed or may make.
    hidden: [
      ...secretPaths.filter((path) => basename(path) !== '.env' || !isWithin(root, path)),
      ...foldersInSystem(actor),
    ],
    secrets: {
      allow: agent.sandbox.allowSecretFiles,
      alsoIn: sharedFolders,
      written: { folder: writtenSecretsFolder(dataDir), owner },
    },
  };
}
