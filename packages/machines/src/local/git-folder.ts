import { closeSync, constants, openSync, readSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, relative, resolve } from 'node:path';
import { isWithin, resolveSymlinks } from './paths.ts';

/** Linux's longest path, plus the `gitdir: ` prefix. */
const MAX_POINTER_BYTES = 4200;

/** The text of a small file that names other paths. A link or a pipe counts as no file. */
export function readPointer(file: string): string | undefined {
  let fd: number | undefined;
  try {
    fd = openSync(file, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
    const buffer = Buffer.alloc(MAX_POINTER_BYTES);
    return buffer.toString('utf8', 0, readSync(fd, buffer)).replace(/[\r\n]+$/, '');
  } catch {
    return undefined;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** The real path that a file in `folder` names. It is not normalised first, since `..` may follow a link. */
export const followPointer = (folder: string, named: string): string =>
  resolveSymlinks(isAbsolute(named) ? named : `${folder}/${named}`);

/** Where git keeps root's repository: `.git`, or the folder that a worktree's `.git` file names. It may not exist. */
export function gitFolderOf(root: string): string {
  return followPointer(root, /^gitdir: (.+)/s.exec(readPointer(join(root, '.git')) ?? '')?.[1] ?? '.git');
}

/** The git folder that a linked worktree's shares its objects, refs and settings with. Any other is its own. */
export function commonFolderOf(gitFolder: string): string {
  const common = resolve(gitFolder, readPointer(join(gitFolder, 'commondir')) ?? '.');
  return join(common, 'worktrees') === dirname(gitFolder) ? common : gitFolder;
}

/** Whether a real path is git's own: the user's git, outside any sandbox, runs what such files name. */
export function belongsToGit(root: string, realPath: string): boolean {
  // Written before the first command, and then moved into place, it would pass for the one that a clone wrote.
  if (basename(realPath) === 'alternates') return true;
  return /(^|\/)\.git(\/|$)/i.test(relative(root, realPath)) || isWithin(gitFolderOf(root), realPath);
}
