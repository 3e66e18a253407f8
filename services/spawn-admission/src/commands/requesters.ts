import {
  type Change,
  type Config,
  type DeliverTo,
  deliverToSchema,
  invalid,
  isRecord,
  metadataSchema,
  nestsTooDeep,
  type OutsideRequester,
  own,
  refuse,
  sendToRequester,
} from '@brood/shared';

const isReachable = (config: Config, to: DeliverTo): boolean =>
  !('webhook' in to) || own(config.webhooks, to.webhook) !== undefined;

/** A caller that only listens to its results still learns of a refusal, if its request says where those go. */
export function deliverRefusal(change: Change, request: unknown, refusal: object, idempotencyKey?: string): void {
  const { deliverTo: to, metadata } = isRecord(request) ? request : {};
  const deliverTo = deliverToSchema.safeParse(to).data;
  if (!deliverTo || !isReachable(change.config, deliverTo)) return;
  const readable = nestsTooDeep(metadata) ? undefined : metadataSchema.safeParse(metadata).data;
  const requester = { kind: 'outside', deliverTo, metadata: readable, idempotencyKey } as const;
  sendToRequester(change, requester, { type: 'refused', body: { ...refusal } });
}

export function outsideRequester(
  config: Config,
  { deliverTo, metadata }: Pick<OutsideRequester, 'deliverTo' | 'metadata'>,
  idempotencyKey: string | undefined,
): OutsideRequester {
  if (deliverTo && !isReachable(config, deliverTo)) {
    refuse(invalid('unknown_webhook', 'deliverTo.webhook: no webhook of that id is configured under `webhooks`.'));
  }
  return { kind: 'outside', deliverTo, metadata, idempotencyKey };
}
