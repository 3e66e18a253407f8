/**
 * Finds the repository that a folder belongs to. The folder may be an agent's workspace, where the agent can write
 * pointers of its own, so one is followed only if the other end points back.
 */
import { basename, dirname, join, relative, resolve } from 'node:path';
import { WorktreeError } from './errors.ts';
import { entryAt, readSmallFile, realPathOf } from './files.ts';
import { gitLine } from './run-git.ts';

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
  const top = await findTop(folder, dataDir);
  if (top !== folder && folder !== dataDir && (await isGitDir(folder))) {
    return { repository: folder, gitDir: folder, origin: folder, originGitDir: folder, subfolder: '' };
  }
  if (!top) throw new WorktreeError(`${source} is not in a git repository.`);
  return { ...(await locateAt(top)), subfolder: relative(top, folder) };
}

/** The nearest folder that has a `.git`, from this one up to, but not including, `ceiling`. */
export async function findTop(folder: string, ceiling?: string): Promise<string | undefined> {
  if (folder === ceiling) return undefined;
  if (await entryAt(join(folder, '.git'))) return folder;
  return folder === dirname(folder) ? undefined : findTop(dirname(folder), ceiling);
}

/** The repository of the checkout whose top is `top`. */
export async function locateAt(top: string): Promise<Omit<Location, 'subfolder'>> {
  const originGitDir = await gitDirOf(top);
  if (!originGitDir) throw new WorktreeError(`${top} is not in a git repository.`);
  const isLinked = originGitDir !== join(top, '.git') && (await entryAt(join(originGitDir, 'commondir')));
  const gitDir = isLinked ? join(originGitDir, '../..') : originGitDir;
  const repository = basename(gitDir) === '.git' ? dirname(gitDir) : isLinked ? gitDir : top;
  return { repository, gitDir, origin: top, originGitDir };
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

export async function isGitDir(folder: string): Promise<boolean> {
  return (await Promise.all(['HEAD', 'objects', 'refs'].map((name) => entryAt(join(folder, name))))).every(Boolean);
}
