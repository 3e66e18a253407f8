import { statSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { attachmentsFolder, type ServiceContext } from '@brood/service';
import type { Session } from '@brood/shared';
import { noteOwner } from './stale-attachments.ts';

/** Puts a spawn's attachments on disk, whole or not at all. */
export async function stageAttachments({ dataDir, store }: ServiceContext, session: Session): Promise<void> {
  if (!session.attachmentsId) return;
  const folder = attachmentsFolder(dataDir, session.attachmentsId);
  if (statSync(folder, { throwIfNoEntry: false })) return;
  await Promise.all([
    mkdir(dirname(folder), { recursive: true }),
    noteOwner(dataDir, session.attachmentsId, session.key),
  ]);
  const draft = await mkdtemp(`${folder}-`);
  try {
    for (const { path, base64 } of await store.files.attachments(session)) {
      await mkdir(dirname(join(draft, path)), { recursive: true });
      await writeFile(join(draft, path), base64, { encoding: 'base64', mode: 0o444 });
    }
    await rename(draft, folder);
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
}
