// Where a guest's repositories are kept, and what bounds its worktrees.
import { realpath } from 'node:fs/promises';
import { DiskQuota } from '@brood/machines';
import { guestFolder, type ServiceContext } from '@brood/service';

/** Throws if the guest has no room for another checkout. */
export async function guestWithRoom({ dataDir, config }: ServiceContext, id: string) {
  const folder = guestFolder(await realpath(dataDir), id);
  const quota = new DiskQuota({ folder, maxMb: config.principals.maxDiskMb });
  if ((await quota.measure()) >= quota.maxBytes) throw new Error(quota.message);
  return { id, folder, quota };
}
