// Who a request is from, and what it is about.
import {
  type Actor,
  type Agent,
  type Config,
  forbidden,
  invalid,
  isEnded,
  mayControl,
  mayRead,
  notFound,
  type Principal,
  type Run,
  refuse,
  type Schedule,
  type Session,
} from '@brood/shared';
import type { Store } from '@brood/store';

export function agentOrRefuse(config: Config, id: string): Agent {
  const known = [...config.agents.keys()].join(', ');
  return (
    config.agents.get(id) ??
    refuse(invalid('unknown_agent', `agentId: there is no agent ${JSON.stringify(id)}. Choose from: ${known}.`))
  );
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
    agent: agentOrRefuse(store.config, session.agentId),
    session,
    authority: { principal },
  };
}

/** The run whose model made a call. */
export async function runActor(store: Store, at: { runId: string; sessionKey: string }): Promise<Actor> {
  const [run, session] = await Promise.all([store.records.run(at.runId), store.records.session(at.sessionKey)]);
  if (!run || !session || isEnded(run.state)) return refuse(forbidden('run_ended', 'The calling run has ended.'));
  return {
    config: store.config,
    agent: agentOrRefuse(store.config, session.agentId),
    session,
    run,
    authority: run.spec.authority,
  };
}
