// Redis has the id that all hosts go by. A data folder keeps a copy, so that machines are found even if Redis is lost.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Store } from '@brood/store';
import { readOrCreateSecret, writeFileAtomically } from './data-folder.ts';

const fileIn = (dataDir: string) => join(dataDir, 'installation');

export async function installationId(store: Store, dataDir: string): Promise<string> {
  const own = await readOrCreateSecret(fileIn(dataDir));
  const id = await store.installation.id(own);
  if (id !== own) await writeFileAtomically(fileIn(dataDir), `${id}\n`);
  return id;
}

/** An id that is in use already must get to Redis before a new host makes one up. */
export async function shareInstallationId(store: Store, dataDir: string): Promise<void> {
  if (existsSync(fileIn(dataDir))) await installationId(store, dataDir);
}
