import { type Dirent, lstatSync, readdirSync, readlinkSync, realpathSync, type Stats } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';

/** Linux's own limit, which is what ends a loop of links. */
export const MAX_LINKS = 40;

export function errorCode(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException).code;
}

/** None, if it is no folder or cannot be read. */
export function entriesOf(folder: string): Dirent[] {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch {
    return [];
  }
}

/** A link's own. Undefined if it is missing or cannot be reached, for which opening it gives the cause. */
export function statsOf(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

/** Whether `path` is `folder` or lies under it. Both are absolute and normalised. */
export function isWithin(folder: string, path: string): boolean {
  return path.startsWith(folder) && (path.length === folder.length || path[folder.length] === '/' || folder === '/');
}

/** An absolute path with every symlink resolved, whether or not its target exists yet. */
export function resolveSymlinks(path: string, linksLeft = MAX_LINKS): string {
  try {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    if (stats && !stats.isSymbolicLink()) return realpathSync.native(path);
    if (stats && linksLeft > 0) {
      return resolveSymlinks(resolve(realpathSync.native(dirname(path)), readlinkSync(path)), linksLeft - 1);
    }
  } catch {
    // If it cannot be examined, resolve only its parent. Opening it will report the cause.
  }
  return join(resolveSymlinks(dirname(path), linksLeft), basename(path));
}
