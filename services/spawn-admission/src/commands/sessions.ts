// Creating, changing and resetting sessions, as someone outside asks.

import type { ServiceContext } from '@brood/service';
import {
  type Agent,
  type Authority,
  type Change,
  createSessionSchema,
  DEFAULT_AGENT_ID,
  findModel,
  forbidden,
  invalid,
  isGuest,
  mayUseModel,
  openSession,
  type Principal,
  parseOrRefuse,
  personOf,
  refuse,
  requireScope,
  resetSession,
  type Session,
  sessionView,
  updateSessionSchema,
  withoutAlias,
} from '@brood/shared';
import type { Store } from '@brood/store';
import { agentOrRefuse, controlledSession } from './actors.ts';
import { openRootFolder } from './root-folder.ts';

/** The name to record for a model that someone chose. Unlike a spawn's, a wrong one is refused. */
export function chosenModel(change: Change, agent: Agent, principal: Principal, name: string): string {
  const model =
    findModel(change.config, agent, name) ??
    refuse(invalid('unknown_model', `model: no provider offers ${JSON.stringify(name)}.`));
  if (!mayUseModel(principal, model.ref))
    refuse(forbidden('model_not_allowed', `model: ${principal.id} may not use ${model.ref}.`));
  return withoutAlias(agent, name);
}

export function openRoot(
  change: Change,
  key: string,
  agent: Agent,
  authority: Authority,
  fields: Partial<Session> = {},
): Session {
  const { principal } = authority;
  const person = personOf(authority);
  const root = {
    key,
    kind: 'root',
    agentId: agent.id,
    principalId: principal.id,
    via: principal.via,
    sandboxed: isGuest(principal),
  } as const;
  return openSession(change, { ...root, creator: person, owner: person, ...fields });
}

export async function createRoot(context: ServiceContext, change: Change, principal: Principal, body: unknown) {
  requireScope(principal, 'operator.sessions.write');
  const {
    agentId = DEFAULT_AGENT_ID,
    cwd,
    label,
    group,
    attended,
    queueMode,
    model,
    thinking,
    fastMode,
    ...first
  } = parseOrRefuse(createSessionSchema, body);
  const agent = agentOrRefuse(change.config, principal, agentId);
  const settings = { model: model && chosenModel(change, agent, principal, model), thinking, fastMode };
  const place = cwd === undefined ? undefined : await openRootFolder(context, principal, [agent], 'cwd', cwd);
  const session = openRoot(
    change,
    `agent:${agent.id}:dashboard:${change.newId()}`,
    agent,
    { principal },
    { label, group, attended: attended || undefined, queueMode, settings, ...(place && { place }) },
  );
  return { session, first };
}

/** `null` clears a field. */
const applied = <T>(asked: T | null | undefined, present: T | undefined): T | undefined =>
  asked === undefined ? present : (asked ?? undefined);

export async function updateSession(store: Store, change: Change, principal: Principal, key: string, body: unknown) {
  const session = await controlledSession(store, principal, key);
  const { label, group, owner, queueMode, model, thinking, fastMode } = parseOrRefuse(updateSessionSchema, body);
  const { settings } = session;
  const updated = change.saveSession(session, {
    label: applied(label, session.label),
    group: applied(group, session.group),
    owner: owner ? { ...owner, label: owner.label ?? owner.id } : session.owner,
    queueMode: applied(queueMode, session.queueMode),
    settings: {
      ...settings,
      model: applied(model && chosenModel(change, change.agent(session.agentId), principal, model), settings.model),
      thinking: applied(thinking, settings.thinking),
      fastMode: applied(fastMode, settings.fastMode),
    },
  });
  return sessionView(updated, change.now);
}

export async function reset(store: Store, change: Change, principal: Principal, key: string) {
  const session = await controlledSession(store, principal, key);
  // The runs are read first: a step that lengthens the transcript after that also refuses this commit.
  const open = await store.records.runs(session.open);
  await store.streamed.keep(change, open);
  resetSession(change, session, open, await store.transcripts.ownLength(session));
  return sessionView(change.session(session), change.now);
}
