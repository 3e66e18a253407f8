// The announcer removes a session's staged attachments from its own data folder, which need not be this executor's.
import { mkdir, readdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { attachmentsFolder, type ServiceContext, writeFileAtomically } from '@brood/service';
import { ignoring } from '@brood/shared';

/** They are staged again for a later turn, so this only has to make a race with one unlikely. */
const IDLE_MS = 600_000;

/** Has a file for each id of staged attachments, which holds their session's key. */
const ownersFolder = (dataDir: string): string => join(dataDir, 'attachment-owners');

export async function noteOwner(dataDir: string, id: string, sessionKey: string): Promise<void> {
  await mkdir(ownersFolder(dataDir), { recursive: true });
  await writeFileAtomically(join(ownersFolder(dataDir), id), sessionKey);
}

export async function removeStaleAttachments({
  dataDir,
  store,
}: Pick<ServiceContext, 'dataDir' | 'store'>): Promise<void> {
  const folder = ownersFolder(dataDir);
  const names = (await readdir(folder).catch(ignoring('ENOENT'))) ?? [];
  for (const id of names.filter((name) => !name.endsWith('.draft'))) {
    const key = await readFile(join(folder, id), 'utf8').catch(ignoring('ENOENT'));
    const session = key === undefined ? undefined : await store.records.session(key);
    if (session?.attachmentsId === id && (session.open.length > 0 || store.now() - session.updatedAt < IDLE_MS))
      continue;
    await rm(attachmentsFolder(dataDir, id), { recursive: true, force: true });
    await rm(join(folder, id), { force: true });
  }
}
