// How a session finds the sessions that it may see.
import { type Actor, canSee, notFound, refuse, type Session, seesOnlySubtree } from '@brood/shared';
import type { Page, Store } from '@brood/store';
import { RunTargets } from './run-targets.ts';

/** The sessions in which the actor controls a run that is still on record, newest first. */
export async function controlledSessions(store: Store, { session }: Actor): Promise<Session[]> {
  const runs = await store.indexes.controlledRuns(session.key, 0);
  return (await store.records.sessions([...new Set(runs.map(({ spec }) => spec.sessionKey))])).reverse();
}

/** The sessions that an actor can see, newest first. */
export async function visibleSessions(
  store: Store,
  actor: Actor,
  limit: number,
  wanted: (session: Session) => boolean,
  cursor?: string,
): Promise<Page<Session>> {
  const matches = (session: Session) => canSee(actor, session) && wanted(session);
  if (!seesOnlySubtree(actor)) return store.indexes.sessions(actor.authority.principal, { limit, cursor, matches });
  const all = [...(await controlledSessions(store, actor)), actor.session].filter(matches);
  const from = Math.max(0, Number(cursor) || 0);
  return {
    items: all.slice(from, from + limit),
    nextCursor: from + limit < all.length ? String(from + limit) : undefined,
  };
}

/** A session by its key, or by any name for one of the actor's sub-agents. */
export async function sessionByHandle(store: Store, actor: Actor, handle: string): Promise<Session | undefined> {
  if (handle.startsWith('agent:')) return store.records.session(handle);
  const [run, another] = await new RunTargets(store, actor).find(handle);
  return run && !another ? store.records.session(run.spec.sessionKey) : undefined;
}

export const visibleOrRefuse = (actor: Actor, session: Session | undefined): Session =>
  session && canSee(actor, session) ? session : refuse(notFound('That session, among those you can see,'));
