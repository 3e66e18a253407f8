// Requests to erase. Each commits its first part at once, together with the work item that does the rest.
import {
  ADMIN,
  type Change,
  callerId,
  type Erasure,
  type ErasureOptions,
  type ErasureReceipt,
  type ErasureView,
  erasureMarks,
  erasureOptionsSchema,
  forbidden,
  idSchema,
  isGuest,
  mayControlWorkOf,
  mayReadErasure,
  notFound,
  type Principal,
  parseOrRefuse,
  QUEUE_PRINCIPAL_ID,
  refuse,
  sessionErasureOptionsSchema,
} from '@brood/shared';
import type { Store } from '@brood/store';
import { controlledOrRefuse, controlledSession } from '../commands/actors.ts';
import { removeRun, removeSession } from './remove.ts';

interface Request {
  store: Store;
  change: Change;
  principal: Principal;
  /** `ErasureOptions`, not validated yet. */
  options: unknown;
}

/** Queue producers are the operator's own services, whatever their scopes. A revoked principal keeps its record. */
async function isGuestName({ principals, config }: Store, id: string): Promise<boolean> {
  if (id === ADMIN.id || id === QUEUE_PRINCIPAL_ID) return false;
  const owner = (await principals.current(id, config)) ?? (await principals.list()).find((one) => one.id === id);
  return owner !== undefined && isGuest(owner);
}

const optionsOf = ({ options = {} }: Request): ErasureOptions => parseOrRefuse(erasureOptionsSchema, options);

async function openErasure(
  { store, change, principal }: Request,
  ownerId: string,
  { branches }: ErasureOptions,
  fields?: Partial<Erasure>,
) {
  const erasure: Erasure = {
    id: change.newId(),
    requestedBy: callerId({ principal }),
    requestedAt: change.now,
    deletesBranches: branches ? branches === 'delete' : await isGuestName(store, ownerId),
    step: 'records',
    ...fields,
  };
  change.add({ type: 'openErasure', erasure });
  change.add({ type: 'enqueue', kind: 'erase', id: erasure.id });
  return erasure;
}

const KEPT_DESCENDANTS = { keep: 'all', default: 'all but helpers', delete: undefined } as const;

const receiptOf = ({ id }: Erasure): ErasureReceipt => ({ deleted: true, erasureId: id });

export async function deleteRun(request: Request, runId: string) {
  const { store, change, principal } = request;
  const run = controlledOrRefuse(principal, await store.records.run(runId), 'The run');
  const erasure = await openErasure(request, run.spec.authority.principal.id, optionsOf(request));
  await removeRun(store, change, erasure, run);
  return { runId, ...receiptOf(erasure) };
}

export async function deleteSession(request: Request, sessionKey: string) {
  const { store, change, principal } = request;
  const session = await controlledSession(store, principal, sessionKey);
  const options = parseOrRefuse(sessionErasureOptionsSchema, request.options ?? {});
  const erasure = await openErasure(request, session.principalId, options, {
    keepsDescendants: KEPT_DESCENDANTS[options.descendants ?? 'default'],
  });
  await removeSession(store, change, erasure, sessionKey, session);
  return { sessionKey, ...receiptOf(erasure) };
}

/** A name that has no data is no error, since a principal needs no token, and so no record. */
export async function deletePrincipalData(request: Request, name: string) {
  const { store, change, principal } = request;
  const principalId = idSchema.safeParse(name).data ?? refuse(notFound('The principal'));
  // A producer may act for any guest, and so may erase one, also once that is revoked.
  const actsForIt = principal.id === QUEUE_PRINCIPAL_ID && (await isGuestName(store, principalId));
  if (!mayControlWorkOf(principal, actsForIt ? principal.id : principalId))
    refuse(forbidden('not_controller', `${principal.id} may not erase the data of another principal.`));
  const erasure = await openErasure(request, principalId, optionsOf(request), { principalId });
  change.add({ type: 'noteErased', erasureId: erasure.id, marks: [[erasureMarks.principal(principalId), change.now]] });
  return { principal: principalId, ...receiptOf(erasure) };
}

export async function readErasure(store: Store, principal: Principal, id: string): Promise<ErasureView> {
  const erasure = await store.erasures.find(id);
  return erasure && mayReadErasure(principal, erasure) ? store.erasures.view(erasure) : refuse(notFound('The erasure'));
}
