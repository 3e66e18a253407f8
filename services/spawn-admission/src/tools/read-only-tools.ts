// The tools that change nothing: they list sessions, histories, agents and pending results.
import {
  abridge,
  describeMedia,
  type EntryView,
  entryView,
  findModel,
  grantedOf,
  isEnded,
  isPaused,
  isRestricted,
  isShown,
  mayRead,
  mayUseModel,
  offersHarnesses,
  type Run,
  sessionView,
  spawnableAgents,
} from '@brood/shared';
import type { SessionTool } from './call.ts';
import { sessionByHandle, visibleOrRefuse, visibleSessions } from './find-sessions.ts';

const MAX_ENTRY_CHARS = 4000;
const MAX_PAGE_CHARS = 50_000;
const MAX_PENDING_SHOWN = 100;

export const sessionsList: SessionTool<'sessions_list'> = async ({ store, actor }, { agentId, limit = 50, cursor }) => {
  const { items, nextCursor } = await visibleSessions(
    store,
    actor,
    limit,
    (session) => (agentId ?? session.agentId) === session.agentId,
    cursor,
  );
  const sessions = items
    .map((session) => sessionView(session, store.now()))
    .map(({ sessionKey, agentId, kind, label, parentSessionKey, activeRunIds, archived, updatedAt }) => ({
      sessionKey,
      agentId,
      kind,
      label,
      parentSessionKey,
      state: activeRunIds.length > 0 ? 'active' : archived ? 'archived' : 'idle',
      updatedAt: new Date(updatedAt).toISOString(),
    }));
  return { result: { sessions, nextCursor } };
};

function brief(entry: EntryView, includeTools: boolean): object | undefined {
  const short = (text: string) =>
    text.length > MAX_ENTRY_CHARS ? `${abridge(text, MAX_ENTRY_CHARS)} [cut: ${text.length} characters]` : text;
  if (entry.role === 'user')
    return { role: 'user', from: entry.from, text: short(entry.text), attached: entry.media?.map(describeMedia) };
  if (entry.role === 'tool')
    return includeTools ? { role: 'tool', text: short(entry.results.map(({ text }) => text).join('\n')) } : undefined;
  const calls = includeTools ? entry.toolCalls.map((call) => `${call.name}(${call.arguments})`).join('\n') : '';
  return entry.text || calls
    ? { role: 'assistant', text: short(entry.text), toolCalls: short(calls) || undefined, cutShort: entry.cutShort }
    : undefined;
}

export const sessionsHistory: SessionTool<'sessions_history'> = async (
  { store, actor },
  { sessionKey, limit = 20, before, includeTools = false },
) => {
  const session = visibleOrRefuse(actor, await sessionByHandle(store, actor, sessionKey));
  const { entries, from } = await store.transcripts.page(session, { before, limit: includeTools ? limit : 10 * limit });
  const messages: object[] = [];
  let [next, chars] = [from + entries.length, 0];
  for (const entry of entries.toReversed()) {
    const message = isShown(entry) ? brief(entryView(entry), includeTools) : undefined;
    chars += JSON.stringify(message)?.length ?? 0;
    if (message && (messages.length === limit || (chars > MAX_PAGE_CHARS && messages.length > 0))) break;
    if (message) messages.unshift(message);
    next--;
  }
  return { result: { sessionKey: session.key, messages, nextBefore: next > session.historyFrom ? next : undefined } };
};

export const agentsList: SessionTool<'agents_list'> = async ({ store, actor }) => {
  const { principal } = actor.authority;
  const ids = isRestricted(actor) ? [actor.agent.id] : spawnableAgents(actor);
  const agents = [...actor.config.agents.values()]
    .filter(({ id }) => ids.includes(id))
    .map((agent) => {
      const { id, name, description, subagents } = agent;
      const model = (subagents.model ?? agent.model)?.primary;
      const ref = model && findModel(actor.config, agent, model)?.ref;
      return { id, name, description, model: ref && mayUseModel(principal, ref) ? model : undefined };
    });
  const harnesses = offersHarnesses(actor) ? grantedOf(principal, 'agents', actor.config.harnesses.values()) : [];
  const external = harnesses.map(({ id, name, description }) => ({ id, name, description, runtime: 'acp' }));
  const known = isRestricted(actor) ? [] : grantedOf(principal, 'projects', await store.records.projects(actor.config));
  const projects = known.length > 0 ? known.map(({ id, description }) => ({ id, description })) : undefined;
  return { result: { requester: actor.agent.id, agents: [...agents, ...external], projects } };
};

/** `sessions_yield` for a caller that has no outstanding results of its own, and so does not wait. */
export const yieldWithoutWaiting: SessionTool<'sessions_yield'> = async ({ store, actor }) => {
  const { key, incarnation } = actor.session;
  const below = (await Promise.all([store.indexes.activeRuns(key), store.indexes.undeliveredRuns(key)])).flat();
  const requesterOf = ({ spec: { requester } }: Run) =>
    requester.kind === 'session' && requester.sessionKey === key && requester.incarnation === incarnation
      ? requester
      : undefined;
  const pending = below
    .filter((run) => requesterOf(run) && run.delivery.status === 'pending' && mayRead(actor.authority.principal, run))
    .slice(0, MAX_PENDING_SHOWN);
  if (pending.length === 0) {
    return {
      result: {
        status: 'nothing_pending',
        note: 'No sub-agent result is outstanding. Go on, or give your final answer.',
      },
    };
  }
  const waiters = await store.records.runsById([...new Set(pending.flatMap((run) => requesterOf(run)?.runId ?? []))]);
  const pendingChildren = pending.map((run) => ({
    sessionKey: run.spec.sessionKey,
    runId: run.id,
    label: run.spec.label,
    startedAt: new Date(run.progress.startedAt ?? run.spec.createdAt).toISOString(),
    state: isEnded(run.state) ? 'completing' : isPaused(run) ? 'paused' : 'running',
    wakeArmed: waiters.get(requesterOf(run)?.runId ?? '')?.state.status === 'waiting',
  }));
  const note =
    'These results are for an earlier turn, and will come as a later turn. End this one; do not spawn them again. A paused child needs a message first.';
  return { result: { status: 'already_pending', pendingChildren, note } };
};
