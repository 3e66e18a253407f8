/** Changes files in a child's git directory, where its commands may be running and any entry may be a symlink. */

import { mkdir, open, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pinFolder, WorktreeError, waitForLock } from '@brood/git';
import { ignoring } from '@brood/shared';

/** Calls `use` with a pinned path to a folder in the checkout's git directory, which is made if it is missing. */
export function inGitFolder<T>(checkout: string, folder: string, use: (path: string) => Promise<T>): Promise<T> {
  async function enter(path: string, [next, ...rest]: string[]): Promise<T> {
    const pinned = await pinFolder(path);
    if (!pinned) throw new WorktreeError(`${join(checkout, '.git', folder)} is not a folder.`);
    try {
      if (!next) return await use(pinned.path);
      await mkdir(join(pinned.path, next)).catch(ignoring('EEXIST'));
      return await enter(join(pinned.path, next), rest);
    } finally {
      await pinned.close();
    }
  }
  return enter(join(checkout, '.git'), folder === '.' ? [] : folder.split('/'));
}

/**
 * Replaces a file under git's own lock on it. `contentOf` runs while the lock is held. False if it gives nothing, or
 * if a git held the lock: the caller then reads again.
 */
export async function replaceLocked(file: string, contentOf: () => Promise<Buffer | undefined>): Promise<boolean> {
  const lock = `${file}.lock`;
  const handle = await open(lock, 'wx').catch(ignoring('EEXIST'));
  if (!handle) return waitForLock(lock).then(() => false);
  let isReplaced = false;
  try {
    const content = await contentOf();
    if (!content) return false;
    await writeFile(handle, content);
    await rename(lock, file);
    isReplaced = true;
    return true;
  } finally {
    await handle.close();
    if (!isReplaced) await rm(lock, { force: true });
  }
}
