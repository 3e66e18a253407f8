// The folder that a caller chooses for a root session to work in.
import { realpath, stat } from 'node:fs/promises';
import { isAbsolute } from 'node:path';
import { noteWorkspace, type ServiceContext } from '@brood/service';
import {
  type Agent,
  forbidden,
  grantedOf,
  hasOwnWorkspace,
  invalid,
  isAdmin,
  isGuest,
  type Principal,
  refuse,
  type WorkingFolder,
} from '@brood/shared';
import { requireFolders } from './bind-folders.ts';
import { reaches } from './inspect-folder.ts';

async function existing(paths: string[]): Promise<string[]> {
  return (await Promise.all(paths.map((path) => realpath(path).catch(() => [])))).flat();
}

/** The innermost workspace or project that reaches a folder. */
async function rootAbove(
  { config, store, secretPaths }: ServiceContext,
  principal: Principal,
  agents: Agent[],
  cwd: string,
): Promise<string | undefined> {
  const workspaces = grantedOf(principal, 'agents', agents).map(({ workspace }) => workspace);
  // A guest works on a project only in a worktree.
  const projects = isGuest(principal)
    ? []
    : grantedOf(principal, 'projects', await store.records.projects(config)).map(({ path }) => path);
  const [roots, secrets] = await Promise.all([existing([...workspaces, ...projects]), existing(secretPaths)]);
  return roots.filter((root) => reaches(root, cwd, secrets)).sort((a, b) => b.length - a.length)[0];
}

/** Short of an admin, it must lie in a project or in a workspace of `agents`. `field` is what the request calls the folder. */
export async function openRootFolder(
  context: ServiceContext,
  principal: Principal,
  agents: Agent[],
  field: 'project' | 'cwd',
  folder: string,
): Promise<WorkingFolder> {
  if (hasOwnWorkspace(principal)) {
    const error = `${field}: ${principal.id} works in a workspace of its own, so leave this out. To choose a folder it needs \`workspace: "shared"\` on its token or role.`;
    refuse(forbidden('project_not_allowed', error));
  }
  if (!isAbsolute(folder)) refuse(invalid('invalid_project', `${field}: must be an absolute path.`));
  const [cwd] = await existing([folder]);
  if (!cwd) await requireFolders(context.store, [await context.store.folders.locate(folder)]);
  // A folder that agents can replace with a link is no boundary, so tools are confined to what holds it.
  const root = cwd && (await rootAbove(context, principal, agents, cwd));
  if (!root && !isAdmin(principal)) {
    const error = `${field}: a folder outside the agents' workspaces needs the operator.write scope if it is a registered project, and else an admin.`;
    refuse(forbidden('project_not_allowed', error));
  }
  if (!cwd || !(await stat(cwd)).isDirectory())
    return refuse(invalid('invalid_project', `${field}: ${JSON.stringify(folder)} is not a folder where Brood runs.`));
  await noteWorkspace(context.dataDir, root ?? cwd);
  return { root: root ?? cwd, cwd, project: {} };
}
