import { realpath } from 'node:fs/promises';
import { join, relative, resolve, sep } from 'node:path';
import {
  cannotBorrow,
  entryAt,
  findCommit,
  type GitLocation,
  headCommit,
  locate,
  openRepository,
  realPathOf,
  sendObjects,
  WorktreeError,
  within,
} from '@brood/git';
import { findBorrowedObjects } from '@brood/machines';
import { firstCommandsFolder } from '@brood/service';
import { inAttempt } from './attempt-folders.ts';
import { shadowGitDirOf } from './shadow-git-dir.ts';
import { readSnapshot } from './snapshot.ts';
import { dropSourceRefs } from './source-refs.ts';
import { pathsAt, pathsOf, type Worktree, worktreesFolder } from './worktree.ts';
import { readRecord } from './worktree-record.ts';

/** What a new worktree starts from. */
export interface Source extends Pick<Worktree, 'repository' | 'gitDir' | 'projectGitDir' | 'origin'> {
  subfolder: string;
  /** The object folders of other repositories that it borrows from. */
  borrowed: string[];
  /** Set if the source is another managed worktree. */
  managed?: Worktree;
  git: GitLocation;
  /** The commit that `revision` names in the source. Afterwards the user's repository has it. */
  resolveCommit(revision: string): Promise<string | undefined>;
}

/** In `operatorFolders`, a repository is taken to be the operator's. Anywhere else, an agent may have made it. */
export async function openSource(
  source: string | Worktree,
  dataDir: string,
  operatorFolders: string[] = [],
): Promise<Source> {
  const managed = typeof source === 'string' ? await managedAt(source, dataDir) : source;
  if (typeof managed === 'string') {
    const { originGitDir, ...location } = await locate(managed, await realpath(dataDir));
    const git = await openRepository(location.gitDir);
    const borrowed = await findBorrowedObjects(location.gitDir, firstCommandsFolder(dataDir));
    const isBorrowing = await entryAt(join(location.gitDir, 'objects/info/alternates'));
    const isOperators = operatorFolders.some((folder) => within(location.origin, folder) !== undefined);
    if (isBorrowing && (borrowed.length === 0 || !isOperators)) throw cannotBorrow(location.gitDir);
    return { ...location, borrowed, git, resolveCommit: (revision) => findCommit({ gitDir: originGitDir }, revision) };
  }
  const { repository, gitDir, projectGitDir, origin, path, cwd } = managed;
  const git = await openRepository(gitDir);
  const resolveCommit = (revision: string) => resolveInWorktree(managed, git, revision);
  const borrowed = (await findBorrowedObjects(gitDir)).filter((folder) => managed.readable.includes(folder));
  return {
    repository,
    gitDir,
    projectGitDir,
    origin,
    borrowed,
    subfolder: relative(path, cwd),
    managed,
    git,
    resolveCommit,
  };
}

/** Returns the record for a path in a managed checkout, whose `.git` is untrusted. Other paths are returned as is. */
async function managedAt(path: string, dataDir: string): Promise<Worktree | string> {
  const folder = worktreesFolder(await realpath(dataDir));
  const inside =
    within(worktreesFolder(dataDir), path) ??
    within(folder, path) ??
    within(folder, (await realPathOf(path)) ?? resolve(path));
  if (inside === undefined) return path;
  const cwd = join(folder, inside);
  const worktree = await readRecord(pathsAt(join(folder, inside.split(sep)[0] ?? '')));
  if (!worktree || within(worktree.path, cwd) === undefined) throw new WorktreeError(`${path} is not in a worktree.`);
  return { ...worktree, cwd };
}

/** The child's own names come first, then those of the user's repository. */
async function resolveInWorktree(
  worktree: Worktree,
  repository: GitLocation,
  revision: string,
): Promise<string | undefined> {
  const isFromHead = /^(HEAD|@)($|[~^])/.test(revision);
  if (!(await entryAt(worktree.path))) {
    const saved = await readSnapshot(repository, worktree);
    const head = headCommit(saved);
    if (isFromHead) return head && findCommit(repository, revision.replace(/^(HEAD|@)/, head));
    return saved.refs[`refs/heads/${revision}`] ?? findCommit(repository, revision);
  }
  return inAttempt(pathsOf(worktree), 'read', async (attempt) => {
    const shadow = await shadowGitDirOf(worktree, attempt);
    await dropSourceRefs(shadow, pathsOf(worktree));
    const commit = await findCommit(shadow, revision);
    if (!commit) return isFromHead ? undefined : findCommit(repository, revision);
    await sendObjects(shadow, repository, commit, worktree.base);
    return commit;
  });
}
