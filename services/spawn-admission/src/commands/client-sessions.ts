// The session that represents an MCP client. Its key is derived from the principal and the folder, so a reconnect finds it.

import { createHash } from 'node:crypto';
import type { ServiceContext } from '@brood/service';
import {
  type Actor,
  type ClientSession,
  DEFAULT_AGENT_ID,
  effectiveTools,
  grantedAgents,
  hiddenParameters,
  needsOf,
  type Principal,
  requireScope,
} from '@brood/shared';
import { agentOrRefuse } from './actors.ts';
import type { AtMostOnce } from './idempotency.ts';
import { openRootFolder } from './root-folder.ts';
import { openRoot } from './sessions.ts';

export async function openClientSession(
  context: ServiceContext,
  once: AtMostOnce,
  principal: Principal,
  folder: string | undefined,
): Promise<ClientSession> {
  const { store, config } = context;
  requireScope(principal, 'operator.sessions.write');
  const agent = agentOrRefuse(config, principal, grantedAgents(config, principal)[0] ?? DEFAULT_AGENT_ID);
  const authority = { principal };
  const place =
    folder === undefined
      ? undefined
      : await openRootFolder(context, principal, [...config.agents.values()], 'project', folder);
  const keyOf = (...parts: unknown[]) => {
    const id = createHash('sha256').update(JSON.stringify([principal.id, place?.cwd, ...parts]));
    return `agent:${agent.id}:mcp:${id.digest('hex').slice(0, 32)}`;
  };
  let key = keyOf();
  let session = await store.records.session(key);
  if (place && session && !store.needs.hasAll(needsOf('folder', store.folders.of(session)))) {
    // That one is for a folder at the same path on another host.
    key = keyOf(store.folders.idOfLocal(place.cwd));
    session = await store.records.session(key);
  }
  if (!session || session.place?.root !== place?.root) {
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
