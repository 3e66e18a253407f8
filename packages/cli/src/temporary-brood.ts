// A Brood for one command. It has a data folder and a Redis of its own: on a shared one it would take other
// Broods' turns, and run them with this configuration and in this workspace.
import { mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Brood } from '@brood/client';
import { dataDirPath, type LoadedConfig } from '@brood/service';
import { startBrood } from './start-brood.ts';
import { FOLDER_PREFIX, removeDataFolder, startCleanupWatchdog } from './temporary-cleanup.ts';

export async function withTemporaryBrood<T>(
  { config, file }: LoadedConfig,
  usersDataDir: string | undefined,
  use: (client: Brood, dataDir: string) => Promise<T>,
): Promise<T> {
  const dataDir = await mkdtemp(join(tmpdir(), FOLDER_PREFIX));
  const stopWatchdog = startCleanupWatchdog(dataDir);
  try {
    const brood = await startBrood({
      // Nothing will pick its runs up again, so there is nothing to drain for.
      config: { ...config, executor: { ...config.executor, drainSeconds: 0 } },
      file,
      dataDir,
      alsoHidden: [dataDirPath(usersDataDir), dataDirPath()],
      lastingDataDir: dataDirPath(usersDataDir),
      isolated: true,
      // Only a command that is given its data folder finds it, as one that decides an approval is.
      discoverable: true,
      logLevel: process.env.BROOD_LOG_LEVEL || 'error',
    });
    const client = new Brood({ url: brood.url, token: await brood.adminToken() });
    return await use(client, dataDir).finally(() => client.close().then(brood.stop));
  } finally {
    stopWatchdog();
    await removeDataFolder(dataDir);
  }
}
