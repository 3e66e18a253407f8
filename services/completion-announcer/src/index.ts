import type { Service, ServiceContext } from '@brood/service';
import { warnOfBudget } from './budget-warning.ts';
import { DeliverySender } from './deliveries.ts';
import { moveBatch } from './moves/mover.ts';
import { enforceRetention } from './retention.ts';
import { consumeToolResults, reconcileToolJob } from './tool-jobs.ts';
import { wake } from './wake.ts';

/** Room for many slow webhooks beside the wakes, which take a round trip each. */
const ITEMS_AT_ONCE = 2000;

export async function start(context: ServiceContext): Promise<Service> {
  const { store } = context;
  const sender = new DeliverySender(context);
  const stopConsumingResults = consumeToolResults(context);
  const workItems = await store.handleWorkItems('completion-announcer', ITEMS_AT_ONCE, {
    wake: (mailbox, claim) => wake(store, mailbox, claim),
    deliver: (outboundId, claim) => sender.deliver(outboundId, claim),
    probe: (destination, claim) => sender.probe(destination, claim),
    toolJob: (callId, claim) => reconcileToolJob(store, callId, claim),
    warn: (item, claim) => warnOfBudget(context, item, claim),
    move: (_, claim) => moveBatch(context, claim),
  });
  const stopRetention = enforceRetention(context);
  return {
    async stop() {
      stopRetention();
      await Promise.all([workItems.stop(), sender.close(), stopConsumingResults()]);
    },
  };
}
