// Who may act for a guest.

import { z } from 'zod';
import type { Config } from '../config/config.ts';
import { idSchema } from '../config/fields.ts';
import type { Principal } from '../records/authority.ts';
import { forbidden, refuse } from '../refusal.ts';
import { parseOrRefuse } from '../validation/validate.ts';
import { hasScope, isAdmin, QUEUE_PRINCIPAL_ID, requireScope } from './access.ts';
import { actingFor, isTenant } from './grants.ts';

/** What this needs of the store. */
interface Directory {
  config: Config;
  principals: { current(id: string, config: Config): Promise<Principal | undefined> };
}

const namingSchema = z.object({ principal: idSchema });

const refuseName = (why: string): never => refuse(forbidden('principal_not_allowed', `principal: ${why}.`));

/** Whose request this is: the caller's, or that of the guest which it names. */
export async function actingAs(store: Directory, caller: Principal, named: unknown): Promise<Principal> {
  if (named === undefined) return caller;
  if (!isAdmin(caller) && caller.id !== QUEUE_PRINCIPAL_ID)
    refuseName('only an admin or a queue producer may act for someone else');
  requireScope(caller, 'operator.sessions.write');
  const { principal: id } = parseOrRefuse(namingSchema, { principal: named });
  const guest =
    (await store.principals.current(id, store.config)) ??
    refuse(forbidden('revoked', `principal: the access of ${id} has been revoked.`));
  if (!isTenant(guest) || !hasScope(guest, 'operator.sessions.write')) refuseName(`${id} is not a guest`);
  return actingFor(caller, guest);
}
