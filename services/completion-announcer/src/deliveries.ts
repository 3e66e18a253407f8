import type { ServiceContext } from '@brood/service';
import {
  backoffMs,
  type Change,
  type DeliveryAttempts,
  destinationOf,
  logLimiter,
  messageOf,
  type Outbound,
  own,
  setDeliveryStatus,
} from '@brood/shared';
import type { Claim } from '@brood/store';
import { DestinationHealth } from './destinations.ts';
import type { WebhookSender } from './webhooks.ts';

/**
 * BullMQ keeps a completed job for good unless told otherwise. While it is kept, a repeated delivery is dropped by its
 * id. This never removes a job that waits or has failed.
 */
const JOB_RETENTION = { age: 3600, count: 10_000 };
/** For one delivery that fails while its destination is up. */
const RETRY = { minDelayMs: 500, maxDelayMs: 5 * 60_000 };
const KEPT_ATTEMPTS = 5;

/** A delivery that succeeds at once leaves no record of attempts. */
function withAttempt(
  earlier: DeliveryAttempts | undefined,
  attempt: DeliveryAttempts['latest'][number],
): DeliveryAttempts | undefined {
  if (!earlier && attempt.error === undefined) return undefined;
  return { count: (earlier?.count ?? 0) + 1, latest: [...(earlier?.latest ?? []), attempt].slice(-KEPT_ATTEMPTS) };
}

/**
 * Sends pending deliveries to queues and webhooks: at least once, under one id, with no limit on retries. Those for a
 * destination that is down or busy are parked in Redis without timers. Each successful delivery unparks more.
 */
export class DeliverySender {
  readonly #context: ServiceContext;
  readonly #delivered: { inc(): void };
  readonly #health = new DestinationHealth();
  readonly #mayLog = logLimiter();
  #webhooks: Promise<WebhookSender> | undefined;

  constructor(context: ServiceContext) {
    this.#context = context;
    this.#delivered = context.metrics.counter(
      'brood_deliveries_total',
      'Deliveries that a queue or webhook has taken.',
    );
  }

  async deliver(id: string, claim: Claim): Promise<void> {
    const { store } = this.#context;
    const outbound = await store.records.outbound(id);
    if (!outbound) return;
    if ('webhook' in outbound.to) await store.needs.require(claim.agenda, [`webhook ${outbound.to.webhook}`]);
    const destination = destinationOf(outbound);
    const canSend = this.#health.canSend(destination, store.now());
    const error = canSend ? await this.#attempt(outbound) : this.#health.outageError(destination);
    await store.transact(async (change) => {
      const run = outbound.runId === undefined ? undefined : await store.records.run(outbound.runId);
      const earlier = run?.delivery.attempts;
      const attempts = canSend ? withAttempt(earlier, { at: change.now, error }) : earlier;
      if (run && error !== undefined) setDeliveryStatus(change, run, { status: 'pending', error, attempts });
      if (!canSend) return this.#park(change, outbound);
      if (error !== undefined) return this.#scheduleRetry(change, outbound);
      if (run) setDeliveryStatus(change, run, { status: 'delivered', attempts });
      change.add({ type: 'sent', outboundId: id, line: outbound.line });
      this.#unpark(change, destination, this.#health.unparkCount(destination));
    }, claim);
  }

  probe(destination: string, claim: Claim): Promise<void> {
    return this.#context.store.transact(async (change) => this.#unpark(change, destination, 1), claim);
  }

  async close(): Promise<void> {
    await (await this.#webhooks)?.close();
  }

  /** There is none if its run has been erased. */
  async #payloadOf({ id, type, runId, body }: Outbound): Promise<object | undefined> {
    const { records } = this.#context.store;
    const run = runId === undefined ? undefined : await records.run(runId);
    if (runId !== undefined && (!run || run.progress.deleted)) return undefined;
    // By the time anyone reads this payload, it has been delivered.
    const fields = run && (await records.view({ ...run, delivery: { status: 'delivered' } }));
    return { type, deliveryId: id, ...body, ...fields };
  }

  async #send(outbound: Outbound): Promise<void> {
    const { store, config } = this.#context;
    const { id, to, type } = outbound;
    const payload = await this.#payloadOf(outbound);
    if (!payload) return;
    if ('queue' in to) {
      await store.queues.public(to.queue).add(type, payload, { jobId: id, removeOnComplete: JOB_RETENTION });
      return;
    }
    const webhook = own(config.webhooks, to.webhook);
    if (!webhook) throw new Error(`the webhook "${to.webhook}" is no longer configured`);
    this.#webhooks ??= import('./webhooks.ts').then(({ WebhookSender }) => new WebhookSender());
    await (await this.#webhooks).send(webhook, id, payload);
  }

  /** Resolves to the error, if there was one. */
  async #attempt(outbound: Outbound): Promise<string | undefined> {
    const { store, log } = this.#context;
    const { id, runId, to, attempts } = outbound;
    const destination = destinationOf(outbound);
    const end = this.#health.begin(destination);
    const error = await this.#send(outbound).then(() => undefined, messageOf);
    end(error, store.now());
    if (error === undefined) this.#delivered.inc();
    const logFields = error !== undefined && this.#mayLog(destination, store.now());
    if (logFields)
      log.warn({ deliveryId: id, runId, to, attempts: attempts + 1, ...logFields }, `a delivery failed: ${error}`);
    return error;
  }

  #scheduleRetry(change: Change, failed: Outbound): void {
    const outbound = { ...failed, attempts: failed.attempts + 1 };
    if (this.#health.outageError(destinationOf(outbound)) !== undefined) this.#park(change, outbound);
    else change.add({ type: 'send', outbound, at: change.now + backoffMs(failed.attempts, RETRY) });
  }

  #park(change: Change, outbound: Outbound): void {
    const at = change.now + this.#health.probeDelayMs(destinationOf(outbound));
    change.add({ type: 'send', outbound, parked: true, at });
  }

  #unpark(change: Change, destination: string, count: number): void {
    const probeAt = change.now + this.#health.probeDelayMs(destination);
    change.add({ type: 'unpark', destination, count, probeAt });
  }
}
