// A worktree lies in one data folder and belongs to one repository, so only a provisioner that sees both may touch it.
import { requireForSession, type ServiceContext } from '@brood/service';
import { needsOf } from '@brood/shared';
import type { Claim } from '@brood/store';

type Handler = (id: string, claim: Claim) => Promise<void>;

export const inFoldersOfSession =
  ({ store }: ServiceContext, handle: Handler): Handler =>
  async (sessionKey, claim) => {
    const session = await requireForSession(store, claim, sessionKey);
    const { dataId } = store.folders;
    // Recorded before anything is made, so that what a crash leaves is found again.
    if (session?.worktree?.status === 'requested' && !store.folders.of(session)?.includes(dataId)) {
      await store.reviseSession(sessionKey, claim, (change, latest) => {
        change.saveSession(latest, { folders: [...(store.folders.of(latest) ?? []), dataId] });
      });
    }
    await handle(sessionKey, claim);
  };

export const inFoldersOfRun =
  ({ store }: ServiceContext, handle: Handler): Handler =>
  async (runId, claim) => {
    const run = await store.records.summary(runId);
    const path = run && 'checkoutPath' in run.state ? run.state.checkoutPath : undefined;
    // The path also finds a session that has been deleted.
    const owner = path === undefined ? undefined : await store.indexes.ownerOfWorktree([path]);
    if (run) await requireForSession(store, claim, owner?.key ?? run.spec.sessionKey);
    await handle(runId, claim);
  };

/** Each data folder has clones of its own. The item's id is `NAME DATA-FOLDER`, or from an earlier release only the name. */
export const inDataFolder =
  ({ store }: ServiceContext, handle: Handler): Handler =>
  async (id, claim) => {
    const [name = '', dataId] = id.split(' ');
    await store.needs.require(claim.agenda, needsOf('folder', [dataId]));
    await handle(name, claim);
  };
