// What a principal may read and do.

import type { Config } from '../config/config.ts';
import type { Scope } from '../config/scopes.ts';
import type { Principal } from '../records/authority.ts';
import type { Run } from '../records/run.ts';
import type { Schedule } from '../records/schedule.ts';
import type { Session } from '../records/session.ts';
import { forbidden, refuse } from '../refusal.ts';
import { matchesAny } from '../text.ts';

export const ADMIN: Principal = { id: 'admin', scopes: ['operator.admin'] };
export const QUEUE_PRINCIPAL_ID = 'queue';

export const queuePrincipal = ({ principals }: Config): Principal => ({ id: QUEUE_PRINCIPAL_ID, ...principals.queue });

const GRANTED_BY: Record<Scope, Scope[]> = {
  'operator.admin': [],
  'operator.write': ['operator.admin'],
  'operator.read': ['operator.admin', 'operator.write'],
  'operator.sessions.write': ['operator.admin', 'operator.write'],
  'operator.sessions.read': ['operator.admin', 'operator.write', 'operator.read', 'operator.sessions.write'],
};

export const hasScope = ({ scopes }: Principal, scope: Scope): boolean =>
  scopes.some((held) => held === scope || GRANTED_BY[scope].includes(held));

export const isAdmin = (principal: Principal): boolean => hasScope(principal, 'operator.admin');

/** A guest may write only to its own work, which is always sandboxed. */
export const isGuest = (principal: Principal): boolean => !hasScope(principal, 'operator.write');

type Work = Session | Run | Schedule;
export const ownerOf = (work: Work): string => ('spec' in work ? work.spec.authority.principal.id : work.principalId);

/** Who started it for its owner, if anyone did. */
export const starterOf = (work: Work): string | undefined =>
  ('spec' in work ? work.spec.authority.principal : work).via;

/** What a principal has started for a guest counts as its own work too. */
const ownerSeenBy = ({ id }: Principal, work: Work): string => (starterOf(work) === id ? id : ownerOf(work));

export const mayReadWorkOf = (principal: Principal, ownerId: string, starterId?: string): boolean =>
  hasScope(
    principal,
    ownerId === principal.id || starterId === principal.id ? 'operator.sessions.read' : 'operator.read',
  );

export const mayRead = (principal: Principal, work: Work): boolean =>
  mayReadWorkOf(principal, ownerOf(work), starterOf(work));

export const mayMessageWorkOf = (principal: Principal, ownerId: string): boolean =>
  hasScope(principal, ownerId === principal.id ? 'operator.sessions.write' : 'operator.write');

export const mayMessage = (principal: Principal, session: Session): boolean =>
  mayMessageWorkOf(principal, ownerSeenBy(principal, session));

/** Cancelling, resetting, deleting, and acting as a session. Being able to read or message is not enough. */
export const mayControlWorkOf = (principal: Principal, ownerId: string): boolean =>
  hasScope(principal, ownerId === principal.id ? 'operator.sessions.write' : 'operator.admin');

export const mayControl = (principal: Principal, work: Work): boolean =>
  mayControlWorkOf(principal, ownerSeenBy(principal, work));

export const mayUseModel = ({ models }: Principal, ref: string): boolean => !models || matchesAny(models, ref);

export function requireScope(principal: Principal, scope: Scope): void {
  if (!hasScope(principal, scope)) refuse(forbidden('scope_required', `This needs the ${scope} scope.`));
}
