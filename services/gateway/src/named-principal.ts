// A request that names a `principal` is confined to that guest or refused. If the name were ignored, a back end that
// passes on a customer's ids would act on them with an admin's rights.
import { actingAs, invalid, isRecord, type Principal, refuse } from '@brood/shared';
import type { Store } from '@brood/store';
import type { Request } from 'express';
import { z } from 'zod';
import type { Route } from './route.ts';

const hasPrincipalQuery = ({ query }: Route): boolean => query instanceof z.ZodObject && 'principal' in query.shape;

/** A read is made as the guest that `?principal=` names, unless the route has such a filter of its own. */
export const readsAsGuest = (route: Route): boolean => route.method === 'get' && !hasPrincipalQuery(route);

const refuseIn = (part: string): never =>
  refuse(invalid('invalid_request', `principal: this route does not take one in its ${part}.`));

/** Whom a route is to treat as its caller. Admission judges the name in a request that changes something. */
export async function principalOf(store: Store, caller: Principal, route: Route, request: Request): Promise<Principal> {
  if (!route.body && isRecord(request.body) && 'principal' in request.body) refuseIn('body');
  const named = request.query.principal;
  if (named === undefined || hasPrincipalQuery(route)) return caller;
  if (!readsAsGuest(route)) refuseIn('query');
  // The route's own schema would refuse it.
  const query = new URLSearchParams(request.url.slice(request.url.indexOf('?')));
  query.delete('principal');
  request.url = `${request.path}?${query}`;
  return named === caller.id ? caller : actingAs(store, caller, named);
}
