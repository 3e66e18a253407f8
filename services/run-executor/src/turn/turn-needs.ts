// Whether this executor has the configuration and the folders for a turn. If not, the turn is passed on untouched.

import { requireForClaim } from '@brood/service';
import {
  agentOf,
  COMMAND_TOOLS,
  type Entry,
  effectiveTools,
  FILE_TOOLS,
  isInOwnWorkspace,
  type Need,
  needsOf,
  needsOfSession,
  PassOn,
  type Run,
  type Session,
  toolCallsOf,
  toolNeeds,
} from '@brood/shared';
import type { Claim } from '@brood/store';
import type { Executor } from './executor.ts';

function usesFolder({ config }: Executor, session: Session, run: Run): boolean {
  if (session.place?.worktreeOf || session.harness || session.check) return true;
  const actor = { config, agent: agentOf(config, session.agentId), session, run, authority: run.spec.authority };
  // An agent that is not known here may have any tools.
  return (
    !config.agents.has(session.agentId) || effectiveTools(actor, [...FILE_TOOLS, ...COMMAND_TOOLS]).tools.length > 0
  );
}

/** No process had its workspace when the session was made. It keeps the first that turns up. */
async function bindFolder({ store, config }: Executor, claim: Claim, session: Session): Promise<void> {
  const id = await store.folders.locate(session.place?.root ?? agentOf(config, session.agentId).workspace);
  if (!id) return;
  await store.reviseSession(session.key, claim, (change, latest) => {
    change.saveSession(latest, { folders: latest.folders ?? [id] });
  });
  throw new PassOn([]);
}

/** A guest's own workspace is on the host of its first turn that could use one. The agent's is needed for its instructions. */
async function foldersOfGuest(
  { store, config }: Executor,
  session: Session,
  run: Run,
  ofSession: string[] | undefined,
) {
  const dataId = await store.folders.ofGuest(
    run.spec.authority.principal.id,
    store.needs.hasAll(needsOf('folder', ofSession)),
  );
  if (!dataId) return ofSession;
  // Another host may have the agent's workspace at another path, so that one looks for it by itself.
  if (dataId !== store.folders.dataId) return [dataId];
  return [dataId, await store.folders.locate(agentOf(config, session.agentId).workspace, dataId)];
}

export async function requireForTurn(
  executor: Executor,
  claim: Claim,
  session: Session,
  run: Run,
  called: Need[] = [],
) {
  const { store, config } = executor;
  const ids = store.folders.of(session);
  if (!ids && config.agents.has(session.agentId) && usesFolder(executor, session, run))
    await bindFolder(executor, claim, session);
  const isOwn =
    isInOwnWorkspace({ session, authority: run.spec.authority }) &&
    config.agents.has(session.agentId) &&
    usesFolder(executor, session, run);
  const folders = needsOf('folder', isOwn ? await foldersOfGuest(executor, session, run, ids) : ids);
  const allowed = session.ceiling?.flatMap(({ allow }) => allow ?? []) ?? [];
  const needs = [...needsOfSession(session, run), ...toolNeeds(allowed), ...called];
  if (store.needs.hasAll(folders) || usesFolder(executor, session, run)) needs.push(...folders);
  await requireForClaim(store, claim, needs, run);
  // It was claimed under a configuration that has been replaced since.
  if (config !== store.config) throw new PassOn([]);
}

/** The executor that made the last model call may have offered tools that this one lacks. */
export async function requireCalledTools(
  executor: Executor,
  claim: Claim,
  session: Session,
  run: Run,
  entries: Entry[],
) {
  const reply = entries.findLast((entry) => entry.role === 'assistant');
  const called = reply?.role === 'assistant' ? toolNeeds(toolCallsOf(reply.parts).map(({ name }) => name)) : [];
  if (!executor.store.needs.hasAll(called)) await requireForTurn(executor, claim, session, run, called);
}
