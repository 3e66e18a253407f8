// Who a request is from, and what it is about.

import {
  type Actor,
  type Agent,
  authorityOf,
  type Config,
  forbidden,
  grantedAgents,
  invalid,
  isEnded,
  isGranted,
  mayControl,
  mayRead,
  notFound,
  notGranted,
  type Principal,
  type Run,
  refuse,
  type Schedule,
  type Session,
} from '@brood/shared';
import type { Store } from '@brood/store';
import { actingIn } from './acting.ts';

export function agentOrRefuse(config: Config, principal: Principal, id: string): Agent {
  if (!isGranted(principal, 'agents', id)) refuse(notGranted(principal, 'agents', 'agentId', id));
  const agent = config.agents.get(id);
  if (agent) return agent;
  const known = grantedAgents(config, principal).join(', ');
  return refuse(invalid('unknown_agent', `agentId: there is no agent ${JSON.stringify(id)}. Choose from: ${known}.`));
}

export function controlledOrRefuse<T extends Session | Run | Schedule>(
  principal: Principal,
  work: T | undefined,
  what: string,
): T {
  if (!work || !mayRead(principal, work)) return refuse(notFound(what));
  return mayControl(principal, work)
    ? work
    : refuse(forbidden('not_controller', `${what} can be read, but not controlled, by ${principal.id}.`));
}

export async function controlledSession(store: Store, principal: Principal, key: string): Promise<Session> {
  return controlledOrRefuse(principal, await store.records.session(key), 'The session');
}

/** A session as whom someone outside acts, with no more than their own authority. */
export async function outsideActor(store: Store, principal: Principal, sessionKey: string): Promise<Actor> {
  const [session] = await Promise.all([
    controlledSession(store, principal, sessionKey),
    // A call that waits comes here again, long after its token was checked.
    store.principals.refuseIfRevoked(principal.id),
  ]);
  return {
    config: store.config,
    agent: agentOrRefuse(store.config, principal, session.agentId),
    session,
    authority: authorityOf(await actingIn(store, principal, session)),
  };
}

/** The run whose model made a call. */
export async function runActor(store: Store, at: { runId: string; sessionKey: string }): Promise<Actor> {
  const [run, session] = await Promise.all([store.records.run(at.runId), store.records.session(at.sessionKey)]);
  if (!run || !session || isEnded(run.state)) return refuse(forbidden('run_ended', 'The calling run has ended.'));
  return {
    config: store.config,
    agent: agentOrRefuse(store.config, run.spec.authority.principal, session.agentId),
    session,
    run,
    authority: run.spec.authority,
  };
}
