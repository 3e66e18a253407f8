import type { Service, ServiceContext } from '@brood/service';
import { inDataFolder, inFoldersOfRun, inFoldersOfSession } from './own-folders.ts';
import { WorktreeReconciler } from './reconcile-worktree.ts';
import { saveWork, syncWork } from './sync-work.ts';

/** Checkouts are bound by the disk, so more at once only makes each slower. */
const ITEMS_AT_ONCE = 24;

export async function start(context: ServiceContext): Promise<Service> {
  const workItems = await context.store.handleWorkItems('worktree-provisioner', ITEMS_AT_ONCE, {
    worktree: inFoldersOfSession(context, (sessionKey, claim) =>
      new WorktreeReconciler(context, sessionKey, claim).reconcile(),
    ),
    clone: inDataFolder(context, async (name, claim) =>
      (await import('./clones.ts')).collectClone(context, name, claim),
    ),
    diff: inFoldersOfSession(context, async (sessionKey, claim) =>
      (await import('./live-diff.ts')).writeLiveDiff(context, sessionKey, claim),
    ),
    push: inFoldersOfSession(context, async (sessionKey, claim) =>
      (await import('./push-branch.ts')).pushBranch(context, sessionKey, claim),
    ),
    sync: inFoldersOfSession(context, (sessionKey, claim) => syncWork(context, sessionKey, claim)),
    save: inFoldersOfRun(context, (runId, claim) => saveWork(context, runId, claim)),
  });
  return { stop: () => workItems.stop() };
}
