import { execFile } from 'node:child_process';
import { rm } from 'node:fs/promises';
import { promisify } from 'node:util';

/** Deletes a folder that commands have written in. */
export async function removeFolder(folder: string): Promise<void> {
  // The retries outlast a git that is still writing there.
  const remove = () => rm(folder, { recursive: true, force: true, maxRetries: 10 });
  await remove().catch(async () => {
    // Some tools, such as Go's module cache, leave read-only folders.
    await promisify(execFile)('chmod', ['-R', 'u+rwx', folder]).catch(() => {});
    await remove();
  });
}
