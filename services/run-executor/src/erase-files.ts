// The last step of an erasure, in this executor's data folder: staged attachments, checkpoints and guests' folders.
import { realpath } from 'node:fs/promises';
import { guestFolder, type ServiceContext } from '@brood/service';
import { removeStaleAttachments } from './loop/stale-attachments.ts';

async function clear(context: ServiceContext, principalIds: string[]): Promise<void> {
  const { store, checkpointsDir } = context;
  const { eraseCheckpoints, removeFolder } = await import('@brood/git');
  const dataDir = await realpath(context.dataDir);
  const erasedFolders = principalIds.map((id) => guestFolder(dataDir, id));
  for (const folder of erasedFolders) await removeFolder(folder);
  await removeStaleAttachments(context);
  const isErased = async (runId: string) => {
    const run = await store.records.summary(runId);
    return !run || run.progress.deleted === true;
  };
  await eraseCheckpoints({ checkpointsDir, isErased, erasedFolders });
}

/** Resolves, once what was asked while it was down is done, to the function that stops it. */
export async function eraseFilesWhenAsked(context: ServiceContext): Promise<() => Promise<void>> {
  const { store, log } = context;
  let [working, isQueued] = [Promise.resolve(), false];
  const look = () => {
    if (isQueued) return;
    isQueued = true;
    working = working.then(async () => {
      isQueued = false;
      await store.erased.folders
        .answer(store.folders.dataId, (principalIds) => clear(context, principalIds))
        .catch((err) => log.warn({ err }, 'could not erase files'));
    });
  };
  const stopListening = store.erased.folders.onAsked(look);
  look();
  await working;
  return () => {
    stopListening();
    return working;
  };
}
