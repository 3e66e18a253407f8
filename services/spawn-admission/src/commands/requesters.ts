import { type Config, type DeliverTo, invalid, type OutsideRequester, own, refuse } from '@brood/shared';

export const isReachable = (config: Config, to: DeliverTo): boolean =>
  !('webhook' in to) || own(config.webhooks, to.webhook) !== undefined;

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
