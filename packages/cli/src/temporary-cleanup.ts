// Cleans up after a temporary Brood, even one that was killed with SIGKILL.
import { spawn } from 'node:child_process';
import { readdir, rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { OWN_COMMAND } from './own-command.ts';
import { PrivateRedis } from './redis/private-redis.ts';

export const FOLDER_PREFIX = 'brood-once-';

export async function removeDataFolder(dataDir: string): Promise<void> {
  // A checkout may hold changes that were never committed.
  const worktrees = join(dataDir, 'worktrees');
  const hasWorktrees = (await readdir(worktrees).catch(() => [])).length > 0;
  if (hasWorktrees) console.error(`The children's worktrees are kept in ${worktrees}`);
  else await rm(dataDir, { recursive: true, force: true });
}

/** Stops the Redis of a temporary data folder whose Brood has died, and discards the folder. */
export async function cleanUp(dataDir: string): Promise<void> {
  if (!basename(dataDir).startsWith(FOLDER_PREFIX)) throw new Error(`${dataDir} is not a temporary data folder`);
  await (await PrivateRedis.join(dataDir)).leave();
  await removeDataFolder(dataDir);
}

/**
 * Starts a shell that waits on a pipe from this process, which closes however the process dies. The shell then cleans
 * up the folder, unless the function returned here has stopped it.
 */
export function startCleanupWatchdog(dataDir: string): () => void {
  const watchdog = spawn('/bin/sh', ['-c', 'read -r _ || exec "$@"', 'sh', ...OWN_COMMAND, 'clean-up', dataDir], {
    env: { PATH: process.env.PATH },
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  watchdog.unref();
  return () => watchdog.kill('SIGKILL');
}
