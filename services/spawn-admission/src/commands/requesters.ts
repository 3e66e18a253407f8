import {
  type Change,
  type Config,
  type DeliverTo,
  deliverToSchema,
  fieldsOf,
  idSchema,
  invalid,
  mayDeliverTo,
  metadataSchema,
  nestsTooDeep,
  notGranted,
  type OutsideRequester,
  own,
  type Principal,
  refuse,
  sendToRequester,
} from '@brood/shared';

const isReachable = (config: Config, to: DeliverTo): boolean =>
  !('webhook' in to) || own(config.webhooks, to.webhook) !== undefined;

/** A caller that only listens to its results still learns of a refusal, if its request says where those go. */
export function deliverRefusal(
  change: Change,
  principal: Principal,
  request: unknown,
  refusal: object,
  idempotencyKey?: string,
): void {
  const { deliverTo: to, metadata, principal: named } = fieldsOf(request);
  const deliverTo = deliverToSchema.safeParse(to).data;
  if (!deliverTo || !mayDeliverTo(principal, deliverTo) || !isReachable(change.config, deliverTo)) return;
  const readable = nestsTooDeep(metadata) ? undefined : metadataSchema.safeParse(metadata).data;
  const requester = { kind: 'outside', deliverTo, metadata: readable, idempotencyKey } as const;
  sendToRequester(change, requester, {
    type: 'refused',
    body: { ...refusal, principal: idSchema.safeParse(named).data ?? principal.id },
  });
}

export function outsideRequester(
  config: Config,
  principal: Principal,
  { deliverTo, metadata }: Pick<OutsideRequester, 'deliverTo' | 'metadata'>,
  idempotencyKey: string | undefined,
): OutsideRequester {
  if (deliverTo && !mayDeliverTo(principal, deliverTo))
    refuse(notGranted(principal, 'deliverTo', 'deliverTo', deliverTo));
  if (deliverTo && !isReachable(config, deliverTo)) {
    refuse(invalid('unknown_webhook', 'deliverTo.webhook: no webhook of that id is configured under `webhooks`.'));
  }
  return { kind: 'outside', deliverTo, metadata, idempotencyKey };
}
