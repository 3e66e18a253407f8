import type { Service, ServiceContext } from '@brood/service';

/** Each mostly waits for a provider. */
const ITEMS_AT_ONCE = 64;

export async function start(context: ServiceContext): Promise<Service> {
  const { store, config } = context;
  // The providers are loaded with the first machine, so that a Brood without any starts sooner.
  const workItems = await store.handleWorkItems('placement', ITEMS_AT_ONCE, {
    machine: async (sessionKey, claim) =>
      (await import('./reconcile-machine.ts')).reconcileMachine(context, sessionKey, claim),
    sweep: async (profileId, claim) =>
      (await import('./orphaned-machines.ts')).destroyOrphans(context, profileId, claim),
  });
  await store.transact(async (change) => {
    for (const id of Object.keys(config.cloudWorkers.profiles)) change.add({ type: 'enqueue', kind: 'sweep', id });
  });
  return { stop: () => workItems.stop() };
}
