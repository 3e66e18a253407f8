/**
 * Finds the repository that a folder belongs to. The folder may be an agent's workspace, where the agent can write
 * pointers of its own, so one is followed only if the other end points back.
 */
import { basename, dirname, join, relative, resolve } from 'node:path';
import { entryAt, readSmallFile, realPathOf } from './files.ts';
import { gitLine } from './run-git.ts';
import { WorktreeError } from './worktree.ts';

interface Location {
  repository: string;
  gitDir: string;
  /** The top of the checkout that the folder is in. */
  origin: string;
  /** The git directory that holds that checkout's HEAD. */
  originGitDir: string;
  subfolder: string;
}

export async function locate(source: string, dataDir: string): Promise<Location> {
  const folder = await realPathOf(source);
  if (!folder || !(await entryAt(folder))?.isDirectory()) throw new WorktreeError(`${source} is not a folder.`);
  // A workspace in the data folder is no part of a repository that the data folder happens to lie in.
  for (let top = folder; top !== dataDir; top = dirname(top)) {
    const originGitDir = await gitDirOf(top);
    if (originGitDir) {
      const isLinked = originGitDir !== join(top, '.git') && (await entryAt(join(originGitDir, 'commondir')));
      const gitDir = isLinked ? join(originGitDir, '../..') : originGitDir;
      const repository = basename(gitDir) === '.git' ? dirname(gitDir) : isLinked ? gitDir : top;
      return { repository, gitDir, origin: top, originGitDir, subfolder: relative(top, folder) };
    }
    if (top === folder && (await isGitDir(top))) {
      return { repository: top, gitDir: top, origin: top, originGitDir: top, subfolder: '' };
    }
    if (top === dirname(top)) break;
  }
  throw new WorktreeError(`${source} is not in a git repository.`);
}

/** The git directory of the checkout whose top is `top`. */
export async function gitDirOf(top: string): Promise<string | undefined> {
  const dotGit = join(top, '.git');
  const entry = await entryAt(dotGit);
  if (!entry) return undefined;
  if (entry.isDirectory()) return dotGit;
  const pointer = (await readSmallFile(dotGit))?.match(/^gitdir: (.+)/)?.[1];
  const gitDir = pointer && (await realPathOf(resolve(top, pointer)));
  if (gitDir && (await checkoutOf(gitDir)) === top) return gitDir;
  throw new WorktreeError(
    `${dotGit} points to a git directory that is missing or does not point back. ` +
      'Use the main checkout, or run `git worktree repair` if this one was moved.',
  );
}

/** The checkout that a linked worktree's or a submodule's git directory says is its own. */
async function checkoutOf(gitDir: string): Promise<string | undefined> {
  const read = async (name: string) => (await readSmallFile(join(gitDir, name)))?.trimEnd();
  const [dotGit, common] = await Promise.all([read('gitdir'), read('commondir')]);
  if (common) {
    const isInRepository = resolve(gitDir, common, 'worktrees') === dirname(gitDir);
    return dotGit && isInRepository ? realPathOf(resolve(gitDir, dotGit, '..')) : undefined;
  }
  if (!(await isGitDir(gitDir))) return undefined;
  const workTree = await gitLine({ gitDir }, ['config', '--file=config', 'core.worktree'], { mayFindNothing: true });
  return workTree ? realPathOf(resolve(gitDir, workTree)) : undefined;
}

async function isGitDir(folder: string): Promise<boolean> {
  return (await Promise.all(['HEAD', 'objects', 'refs'].map((name) => entryAt(join(folder, name))))).every(Boolean);
}
