import { requireForSession, type Service, type ServiceContext } from '@brood/service';
import { needsOf } from '@brood/shared';

/** Each mostly waits for a provider. */
const ITEMS_AT_ONCE = 64;

export async function start(context: ServiceContext): Promise<Service> {
  const { store } = context;
  // The providers are loaded with the first machine, so that a Brood without any starts sooner.
  const workItems = await store.handleWorkItems('placement', ITEMS_AT_ONCE, {
    async machine(sessionKey, claim) {
      await requireForSession(store, claim, sessionKey, ({ placement }) => needsOf('profile', [placement?.profileId]));
      await (await import('./reconcile-machine.ts')).reconcileMachine(context, sessionKey, claim);
    },
    async sweep(profileId, claim) {
      await store.needs.require(claim.agenda, [`profile ${profileId}`]);
      await (await import('./orphaned-machines.ts')).destroyOrphans(context, profileId, claim);
    },
  });
  const sweepAll = () =>
    store.transact(async (change) => {
      for (const id of Object.keys(change.config.cloudWorkers.profiles))
        change.add({ type: 'enqueue', kind: 'sweep', id });
    });
  await sweepAll();
  return { reconfigure: sweepAll, stop: () => workItems.stop() };
}
