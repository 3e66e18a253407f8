// Removes from this executor's data folder what belongs to sessions and folders that are gone.
import { existsSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import { pruneFirstCommands, pruneWrittenSecrets } from '@brood/machines';
import { firstCommandsFolder, type ServiceContext, writtenSecretsFolder } from '@brood/service';
import { removeStaleAttachments } from './loop/stale-attachments.ts';

const SWEEP_EVERY_MS = 60_000;

export async function sweepDataFolder(context: Pick<ServiceContext, 'dataDir' | 'store'>): Promise<void> {
  await removeStaleAttachments(context);
  // An owner is a folder or a session, as `hidingFor` chose.
  await pruneWrittenSecrets(writtenSecretsFolder(context.dataDir), async (owner) =>
    isAbsolute(owner) ? existsSync(owner) : (await context.store.records.session(owner)) !== undefined,
  );
  await pruneFirstCommands(firstCommandsFolder(context.dataDir));
}

/** Returns the function that stops it. */
export function sweepRegularly(context: ServiceContext): () => void {
  const { store, log } = context;
  let dueAt = 0;
  const onTick = async () => {
    if (store.now() < dueAt) return;
    dueAt = Infinity;
    await sweepDataFolder(context).catch((err) => log.warn({ err }, 'could not sweep the data folder'));
    dueAt = store.now() + SWEEP_EVERY_MS;
  };
  store.fleet.on('tick', onTick);
  return () => store.fleet.off('tick', onTick);
}
