import type { Service, ServiceContext } from '@brood/service';
import { Admission } from './admission.ts';
import { consumePublicQueue } from './public-queue.ts';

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
  const workItems = await store.handleWorkItems('spawn-admission', ITEMS_AT_ONCE, {
    stop: (runId) => admission.canceller.stopDescendants(runId),
    revoke: (principalId) => admission.canceller.stopPrincipal(principalId),
  });
  return {
    // Turns that are finishing in this process may still have calls to make.
    stopsLast: true,
    async stop() {
      await Promise.all([stopServing(), stopQueue(), workItems.stop()]);
    },
  };
}
