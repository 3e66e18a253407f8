import { closeSync, constants, openSync, readSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { isWithin, resolveSymlinks } from './paths.ts';

/** Linux's longest path, plus the `gitdir: ` prefix. */
const MAX_POINTER_BYTES = 4200;

/** Where git keeps root's repository: `.git`, or the folder that a worktree's `.git` file names. It may not exist. */
export function gitFolderOf(root: string): string {
  const dotGit = join(root, '.git');
  let fd: number | undefined;
  try {
    fd = openSync(dotGit, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
    const buffer = Buffer.alloc(MAX_POINTER_BYTES);
    const named = /^gitdir: (.+)/.exec(buffer.toString('utf8', 0, readSync(fd, buffer)))?.[1];
    return named ? resolveSymlinks(resolve(root, named)) : dotGit;
  } catch {
    return resolveSymlinks(dotGit);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** Whether a real path is git's own: the user's git, outside any sandbox, runs what such files name. */
export function belongsToGit(root: string, realPath: string): boolean {
  return /(^|\/)\.git(\/|$)/i.test(relative(root, realPath)) || isWithin(gitFolderOf(root), realPath);
}
