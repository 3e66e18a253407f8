// The last step of an erasure, in this executor's data folder: guests' folders, checkpoints and what a sweep finds.
import { realpath } from 'node:fs/promises';
import { guestFolder, type ServiceContext } from '@brood/service';
import { sweepDataFolder } from './sweep.ts';

const RETRY_MS = 30_000;

async function clearPrincipal({ dataDir, checkpointsDir }: ServiceContext, id: string): Promise<void> {
  const { deleteCheckpointsUnder, removeFolder } = await import('@brood/git');
  const folder = guestFolder(await realpath(dataDir), id);
  await removeFolder(folder);
  await deleteCheckpointsUnder(checkpointsDir, folder);
}

async function clearRest(context: ServiceContext): Promise<void> {
  await sweepDataFolder(context);
  await (await import('@brood/git')).eraseCheckpointTasks(context.checkpointsDir, async (runId) => {
    const run = await context.store.records.summary(runId);
    return !run || run.progress.deleted === true;
  });
}

/** Resolves, once what was asked while it was down is done, to the function that stops it. */
export async function eraseFilesWhenAsked(context: ServiceContext): Promise<() => Promise<void>> {
  const { store, log } = context;
  let [working, isQueued] = [Promise.resolve(), false];
  let retry: NodeJS.Timeout | undefined;
  const clear = { principal: (id: string) => clearPrincipal(context, id), rest: () => clearRest(context) };
  const look = () => {
    if (isQueued) return;
    isQueued = true;
    working = working.then(async () => {
      isQueued = false;
      clearTimeout(retry);
      await store.erased.folders.handleRequests(store.folders.dataId, clear).catch((err) => {
        log.warn({ err }, 'could not erase files, and will try again');
        retry = setTimeout(look, RETRY_MS);
      });
    });
  };
  const stopListening = store.erased.folders.onRequest(look);
  look();
  await working;
  return async () => {
    stopListening();
    await working;
    clearTimeout(retry);
  };
}
