import { createHash } from 'node:crypto';
import { constants, type Stats } from 'node:fs';
import { lstat, mkdir, open, readdir, realpath } from 'node:fs/promises';
import { join, relative, sep } from 'node:path';
import { ignoring } from '@brood/shared';

/** Far more than any pointer file, ignore list or list of shallow commits holds. */
const MAX_SMALL_FILE_BYTES = 16 * 1024 * 1024;

/** What is at `path` itself: a symlink is not followed. */
export const entryAt = (path: string): Promise<Stats | undefined> => lstat(path).catch(ignoring('ENOENT', 'ENOTDIR'));

export const realPathOf = (path: string): Promise<string | undefined> =>
  realpath(path).catch(ignoring('ENOENT', 'ENOTDIR'));

/** Undefined if there is no such folder. */
export const namesIn = (folder: string): Promise<string[] | undefined> =>
  readdir(folder).catch(ignoring('ENOENT', 'ENOTDIR'));

/** The text of a regular file. A symlink or a pipe counts as no file. */
export async function readSmallFile(path: string, encoding: 'utf8' | 'latin1' = 'utf8'): Promise<string | undefined> {
  const flags = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
  const file = await open(path, flags).catch(ignoring('ENOENT', 'ENOTDIR', 'ELOOP'));
  if (!file) return undefined;
  try {
    const stats = await file.stat();
    if (stats.size > MAX_SMALL_FILE_BYTES) throw new Error(`${path} is larger than ${MAX_SMALL_FILE_BYTES} bytes`);
    return stats.isFile() ? await file.readFile(encoding) : undefined;
  } finally {
    await file.close();
  }
}

/** `path` relative to `folder`, if it is that folder or lies in it. */
export function within(folder: string, path: string): string | undefined {
  const inside = relative(folder, path);
  return inside.split(sep)[0] === '..' ? undefined : inside;
}

/** Makes `folder` under `root`, which must exist. False if a file or symlink is in the way. */
export async function makeFolders(root: string, folder: string): Promise<boolean> {
  let path = root;
  for (const part of folder.split(sep).filter(Boolean)) {
    path = join(path, part);
    await mkdir(path).catch(ignoring('EEXIST'));
    if (!(await lstat(path)).isDirectory()) return false;
  }
  return true;
}

/** A file name from `gitList`, as text. */
export const nameAsText = (name: string): string => Buffer.from(name, 'latin1').toString();

export const textAsName = (text: string): string => Buffer.from(text).toString('latin1');

/** Whether a path in a repository is `folder` or lies in it. The top is the empty string. */
export const isUnder = (folder: string, name: string): boolean =>
  folder === '' || name === folder || name.startsWith(`${folder}/`);

/** Ids are free text; their keys are safe in paths and refs. */
export const keyOf = (id: string): string => createHash('sha256').update(id).digest('hex').slice(0, 16);

/** `path` names the folder by its descriptor, so it cannot be swapped for a symlink. Undefined if it is no folder. */
export async function pinFolder(folder: string) {
  const flags = constants.O_RDONLY | constants.O_DIRECTORY | constants.O_NOFOLLOW;
  const handle = await open(folder, flags).catch(ignoring('ENOENT', 'ENOTDIR', 'ELOOP'));
  const path = process.platform === 'linux' ? `/proc/self/fd/${handle?.fd}` : folder;
  return handle && { path, close: () => handle.close() };
}
