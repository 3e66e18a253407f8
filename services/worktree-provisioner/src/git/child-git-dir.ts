/** Changes files in a child's git directory, where its commands may be running and any entry may be a symlink. */
import { constants } from 'node:fs';
import { mkdir, open, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring } from '@brood/shared';
import { waitForLock } from './refs.ts';
import { WorktreeError } from './worktree.ts';

/** `path` names the folder by its descriptor, so it cannot be swapped for a symlink. Undefined if it is no folder. */
export async function pinFolder(folder: string) {
  const flags = constants.O_RDONLY | constants.O_DIRECTORY | constants.O_NOFOLLOW;
  const handle = await open(folder, flags).catch(ignoring('ENOENT', 'ENOTDIR', 'ELOOP'));
  const path = process.platform === 'linux' ? `/proc/self/fd/${handle?.fd}` : folder;
  return handle && { path, close: () => handle.close() };
}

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
