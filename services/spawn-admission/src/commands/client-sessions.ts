// The session that represents an MCP client. Its key is derived from the principal and the folder, so a reconnect finds it.

import { createHash } from 'node:crypto';
import { realpath, stat } from 'node:fs/promises';
import { isAbsolute } from 'node:path';
import { noteWorkspace, type ServiceContext } from '@brood/service';
import {
  type Actor,
  type ClientSession,
  DEFAULT_AGENT_ID,
  effectiveTools,
  forbidden,
  hiddenParameters,
  invalid,
  isAdmin,
  isGuest,
  type Principal,
  refuse,
  requireScope,
  type WorkingFolder,
} from '@brood/shared';
import { agentOrRefuse } from './actors.ts';
import type { AtMostOnce } from './idempotency.ts';
import { reaches } from './inspect-folder.ts';
import { openRoot } from './sessions.ts';

async function existing(paths: string[]): Promise<string[]> {
  return (await Promise.all(paths.map((path) => realpath(path).catch(() => [])))).flat();
}

/** The innermost workspace or project that reaches a folder. */
async function rootAbove(
  { config, store, secretPaths }: ServiceContext,
  principal: Principal,
  cwd: string,
): Promise<string | undefined> {
  const workspaces = [...config.agents.values()].map(({ workspace }) => workspace);
  // A guest works on a project only in a worktree.
  const projects = isGuest(principal) ? [] : (await store.records.projects(config)).map(({ path }) => path);
  const [roots, secrets] = await Promise.all([existing([...workspaces, ...projects]), existing(secretPaths)]);
  return roots.filter((root) => reaches(root, cwd, secrets)).sort((a, b) => b.length - a.length)[0];
}

async function placeFor(context: ServiceContext, principal: Principal, folder: string): Promise<WorkingFolder> {
  if (!isAbsolute(folder)) refuse(invalid('invalid_project', 'project: must be an absolute path.'));
  const [cwd] = await existing([folder]);
  // A folder that agents can replace with a link is no boundary, so tools are confined to what holds it.
  const root = cwd && (await rootAbove(context, principal, cwd));
  if (!root && !isAdmin(principal)) {
    const error =
      "project: a folder outside the agents' workspaces needs the operator.write scope if it is a registered project, and else an admin.";
    refuse(forbidden('project_not_allowed', error));
  }
  if (!cwd || !(await stat(cwd)).isDirectory())
    return refuse(invalid('invalid_project', `project: ${JSON.stringify(folder)} is not a folder where Brood runs.`));
  return { root: root ?? cwd, cwd, project: {} };
}

export async function openClientSession(
  context: ServiceContext,
  once: AtMostOnce,
  principal: Principal,
  folder: string | undefined,
): Promise<ClientSession> {
  const { store, config, dataDir } = context;
  requireScope(principal, 'operator.sessions.write');
  const agent = agentOrRefuse(config, DEFAULT_AGENT_ID);
  const authority = { principal };
  const place = folder === undefined ? undefined : await placeFor(context, principal, folder);
  const id = createHash('sha256').update(JSON.stringify([principal.id, place?.cwd]));
  const key = `agent:${agent.id}:mcp:${id.digest('hex').slice(0, 32)}`;

  let session = await store.records.session(key);
  if (!session || session.place?.root !== place?.root) {
    if (place) await noteWorkspace(dataDir, place.root);
    session = await once(async (change) => {
      const found = await store.records.session(key);
      if (found) return change.saveSession(found, { place });
      const label = place ? `MCP client in ${place.cwd}` : 'MCP client';
      return openRoot(change, key, agent, authority, { label, place, passive: true });
    });
  }
  const actor: Actor = { config, agent, session, authority };
  const { tools } = effectiveTools(actor);
  const hasProjects = (await store.records.projects(config)).length > 0;
  return { sessionKey: key, tools, hidden: hiddenParameters(actor, new Set(tools), hasProjects) };
}
