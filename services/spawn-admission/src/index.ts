import type { Service, ServiceContext } from '@brood/service';
import { Admission } from './admission.ts';
import { Eraser } from './erasure/eraser.ts';
import { consumePublicQueue } from './public-queue.ts';
import { deleteSchedulesOf } from './schedules/commands.ts';
import { onTickJob, reconcileSchedule } from './schedules/ticks.ts';

const ITEMS_AT_ONCE = 64;

export async function start(context: ServiceContext): Promise<Service> {
  const { store, metrics } = context;
  const admission = new Admission(context);
  const requests = metrics.counter(
    'brood_admission_requests_total',
    'Requests from other services that were answered.',
  );
  const stopServing = store.admission.serve((command) => admission.answer(command).finally(() => requests.inc()));
  const stopQueue = consumePublicQueue(context, admission);
  const stopTicks = store.schedules.consumeTicks((id) => onTickJob(context, id));
  const eraser = new Eraser(context, admission.canceller);
  const workItems = await store.handleWorkItems('spawn-admission', ITEMS_AT_ONCE, {
    stop: (runId) => admission.canceller.stopDescendants(runId),
    async revoke(principalId) {
      // In this order, so that no tick starts a run after the cancels.
      await deleteSchedulesOf(store, principalId);
      await admission.canceller.stopPrincipal(principalId);
    },
    erase: (id, claim) => eraser.advance(id, claim),
    sweepErased: (_, claim) => eraser.sweep(claim),
    rewriteLog: (_, claim) => eraser.rewriteLog(claim),
    schedule: (id, claim) => reconcileSchedule(context, id, claim),
  });
  return {
    // Turns that are finishing in this process may still have calls to make.
    stopsLast: true,
    async stop() {
      eraser.stop();
      await Promise.all([stopServing(), stopQueue(), stopTicks(), workItems.stop()]);
    },
  };
}
