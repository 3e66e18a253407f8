// Finds the guest that a caller acts for: the one that its request names, or whose work it is.
import {
  type Action,
  actingFor,
  forbidden,
  hasOwnWorkspace,
  isRecord,
  isTenant,
  ownerOf,
  type Principal,
  type Run,
  refuse,
  type Schedule,
  type Session,
  starterOf,
  without,
} from '@brood/shared';
import type { Store } from '@brood/store';

const ACTIONS_FOR_GUESTS = new Set<Action['type']>([
  'spawn',
  'createSession',
  'send',
  'withdraw',
  'cancel',
  'retry',
  'decide',
  'createSchedule',
  'updateSchedule',
  'deleteSchedule',
  'deleteRun',
  'deleteSession',
]);

/** The `principal` that a request names, not validated yet, unless that is the caller. A schedule may have it in its spawn. */
export function namedPrincipal(caller: Principal, action: Action): unknown {
  if (!ACTIONS_FOR_GUESTS.has(action.type) || !('body' in action) || !isRecord(action.body)) return undefined;
  const { principal, spawn } = action.body;
  const named = principal ?? (isRecord(spawn) ? spawn.principal : undefined) ?? undefined;
  return named === caller.id ? undefined : named;
}

export function bodyWithoutPrincipal(action: Action): unknown {
  const body = 'body' in action ? action.body : undefined;
  return ACTIONS_FOR_GUESTS.has(action.type) && isRecord(body) && 'principal' in body
    ? without(body, ['principal'])
    : body;
}

/**
 * Whom a caller acts as in work that it has been found to have access to. A guest can read its session and has written
 * what is in it, so whatever anyone else does there has the guest's rights and no more.
 */
export async function actingIn(store: Store, caller: Principal, work: Session | Run): Promise<Principal> {
  const ownerId = ownerOf(work);
  if (ownerId === caller.id) return caller;
  const { rights: owner, isActive } = await store.principals.rightsOf(ownerId);
  if (starterOf(work) !== caller.id) {
    if (!hasOwnWorkspace(owner) && !hasOwnWorkspace(caller)) return caller;
    // A channel's bridges can meet in one session without having access to each other's work.
    if (isTenant(caller) || !hasOwnWorkspace(owner))
      refuse(forbidden('not_controller', "That session is another principal's."));
  }
  if (!isActive) refuse(forbidden('revoked', `It belongs to ${ownerId}, whose access has been revoked.`));
  return actingFor(caller, owner);
}

/** The rights with which a schedule's ticks are admitted, unless its principal has none left. */
export async function creatorOf(
  { principals, config }: Store,
  { principalId, via }: Pick<Schedule, 'principalId' | 'via'>,
): Promise<Principal | undefined> {
  const [owner, caller] = await Promise.all([
    principals.current(principalId, config),
    via && principals.current(via, config),
  ]);
  return owner && caller ? actingFor(caller, owner) : owner;
}
