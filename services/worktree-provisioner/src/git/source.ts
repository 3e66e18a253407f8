import { realpath } from 'node:fs/promises';
import { join, relative, resolve, sep } from 'node:path';
import { inAttempt } from './attempt-folders.ts';
import { entryAt, realPathOf, within } from './files.ts';
import { locate } from './locate-repository.ts';
import { openRepository } from './repository.ts';
import { findCommit, type GitPlace } from './run-git.ts';
import { sendObjects, viewOfChild } from './shadow-git-dir.ts';
import { headCommit, readSnapshot } from './snapshot.ts';
import { homeAt, homeOf, type Worktree, WorktreeError, worktreesFolder } from './worktree.ts';
import { readRecord } from './worktree-record.ts';

/** What a new worktree starts from. */
export interface Source extends Pick<Worktree, 'repository' | 'gitDir' | 'origin'> {
  subfolder: string;
  place: GitPlace;
  /** The commit that `revision` names in the source. Afterwards the user's repository has it. */
  pin(revision: string): Promise<string | undefined>;
}

export async function openSource(source: string | Worktree, dataDir: string): Promise<Source> {
  const managed = typeof source === 'string' ? await managedAt(source, dataDir) : source;
  if (typeof managed === 'string') {
    const { originGitDir, ...location } = await locate(managed, await realpath(dataDir));
    const place = await openRepository(location.gitDir);
    return { ...location, place, pin: (revision) => findCommit({ gitDir: originGitDir }, revision) };
  }
  const { repository, gitDir, origin, path, cwd } = managed;
  const place = await openRepository(gitDir);
  const pin = (revision: string) => pinInWorktree(managed, place, revision);
  return { repository, gitDir, origin, subfolder: relative(path, cwd), place, pin };
}

/** A path into a managed checkout stands for its record, since the `.git` there is the child's. Others come back. */
async function managedAt(path: string, dataDir: string): Promise<Worktree | string> {
  const folder = worktreesFolder(await realpath(dataDir));
  const inside =
    within(worktreesFolder(dataDir), path) ??
    within(folder, path) ??
    within(folder, (await realPathOf(path)) ?? resolve(path));
  if (inside === undefined) return path;
  const cwd = join(folder, inside);
  const worktree = await readRecord(homeAt(join(folder, inside.split(sep)[0] ?? '')));
  if (!worktree || within(worktree.path, cwd) === undefined) throw new WorktreeError(`${path} is not in a worktree.`);
  return { ...worktree, cwd };
}

/** The child's own names come first, then those of the user's repository. */
async function pinInWorktree(worktree: Worktree, repository: GitPlace, revision: string): Promise<string | undefined> {
  const isFromHead = /^(HEAD|@)($|[~^])/.test(revision);
  if (!(await entryAt(worktree.path))) {
    const saved = await readSnapshot(repository, worktree);
    const head = headCommit(saved);
    if (isFromHead) return head && findCommit(repository, revision.replace(/^(HEAD|@)/, head));
    return saved.refs[`refs/heads/${revision}`] ?? findCommit(repository, revision);
  }
  return inAttempt(homeOf(worktree), 'read', async (attempt) => {
    const view = await viewOfChild(worktree, attempt);
    const commit = await findCommit(view, revision);
    if (!commit) return isFromHead ? undefined : findCommit(repository, revision);
    await sendObjects(view, repository, commit, worktree.base);
    return commit;
  });
}
