/**
 * Our git never opens a child's git directory, where any file could name a command or point elsewhere. It opens a
 * shadow: a git directory of our own, with hard links to the child's refs, index and objects.
 */

import { mkdtemp, rm } from 'node:fs/promises';
import { join } from 'node:path';
import {
  entryAt,
  type GitLocation,
  INDEX_FILES,
  linkGitFiles,
  makeGitDir,
  OBJECT_FILES,
  WorktreeError,
} from '@brood/git';
import type { Worktree } from './worktree.ts';

/** What is taken from a child's git directory. Objects come last, so that a commit made meanwhile is whole. */
const PASSES = [
  { folders: /^(refs(\/.+)?|logs|logs\/refs)$/, files: /^(HEAD|MERGE_HEAD|packed-refs|refs\/.+|logs\/refs\/stash)$/ },
  { folders: /^info$/, files: /^info\/exclude$/ },
  INDEX_FILES,
  ...OBJECT_FILES,
];

/** A shadow that has the objects of the user's repository and nothing of the child's. */
export async function emptyShadowGitDir(
  worktree: Pick<Worktree, 'gitDir' | 'base'>,
  attempt: string,
): Promise<GitLocation> {
  const gitDir = join(await mkdtemp(join(attempt, 'shadow-')), 'git');
  await makeGitDir(gitDir, worktree.gitDir, worktree.base, '[core]\n\tbare = true\n\tquotePath = false\n');
  return { gitDir };
}

export async function shadowGitDirOf(
  worktree: Pick<Worktree, 'path' | 'gitDir' | 'base'>,
  attempt: string,
): Promise<GitLocation> {
  const shadow = await emptyShadowGitDir(worktree, attempt);
  const childGitDir = join(worktree.path, '.git');
  await rm(join(shadow.gitDir, 'HEAD'));
  await linkGitFiles(childGitDir, shadow.gitDir, PASSES);
  if (!(await entryAt(join(shadow.gitDir, 'HEAD')))) {
    throw new WorktreeError(`${childGitDir} is no longer a git directory: it was deleted or replaced.`);
  }
  return shadow;
}
