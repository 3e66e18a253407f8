// Which sessions a session can see and address.

import { mainSessionKey, type Session } from '../records/session.ts';
import { matchesAny } from '../text.ts';
import { mayRead } from './access.ts';
import { type Actor, isSandboxed } from './actor.ts';
import { grantedAgents } from './grants.ts';

export const isBelow = (session: Session, above: Session): boolean => session.ancestors.includes(above.key);

/** It can see nothing beyond itself and its descendants. */
export function seesOnlySubtree(viewer: Actor): boolean {
  const { visibility } = viewer.config.tools.sessions;
  const isMain = viewer.session.key === mainSessionKey(viewer.agent.id);
  return isSandboxed(viewer) || visibility === 'self' || (visibility === 'tree' && !isMain);
}

export function canSee(viewer: Actor, target: Session): boolean {
  const { config, session, authority } = viewer;
  const { visibility } = config.tools.sessions;
  if (target.key === session.key) return true;
  if (!mayRead(authority.principal, target) || visibility === 'self') return false;
  const sameAgent = target.agentId === session.agentId;
  if (isBelow(target, session)) return sameAgent || visibility !== 'agent';
  if (seesOnlySubtree(viewer)) return false;
  if (sameAgent) return true;
  const { enabled, allow } = config.tools.agentToAgent;
  return visibility === 'all' && enabled && [session, target].every(({ agentId }) => matchesAny(allow, agentId));
}

/** The agents that it may spawn. */
export function spawnableAgents({ config, agent, authority }: Pick<Actor, 'config' | 'agent' | 'authority'>): string[] {
  return grantedAgents(config, authority.principal).filter(
    (id) => id === agent.id || matchesAny(agent.subagents.allowAgents, id),
  );
}
