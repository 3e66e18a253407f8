import type { ServiceContext } from '@brood/service';
import { messageOf, own } from '@brood/shared';
import type { Claim } from '@brood/store';
import { machinesOf } from './placed-machines.ts';

/** Destroys a profile's machines that no session accounts for, such as one that a frozen replica made too late. */
export async function destroyOrphans(context: ServiceContext, profileId: string, claim: Claim): Promise<void> {
  const { store, config, log } = context;
  const { profiles, sweepMinutes } = config.cloudWorkers;
  const profile = own(profiles, profileId);
  if (!profile) return;
  try {
    const machines = await machinesOf(context);
    // A machine's id is recorded before it is made, so reading the ids second misses none that is wanted.
    const found = await machines.list(profile);
    const wanted = new Set((await store.indexes.machineIds()).map((id) => machines.nameOf(id)));
    for (const name of found.filter((one) => !wanted.has(one))) {
      log.warn({ profileId, machine: name }, 'destroying a machine that no session has');
      await machines.destroy(name, profile);
    }
  } catch (error) {
    log.warn({ profileId }, `could not look for orphaned machines: ${messageOf(error)}`);
  }
  await store.transact(
    async (change) =>
      change.add({ type: 'enqueue', kind: 'sweep', id: profileId, at: change.now + sweepMinutes * 60_000 }),
    claim,
  );
}
