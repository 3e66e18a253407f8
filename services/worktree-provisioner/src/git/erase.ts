/** Deletes a worktree together with its child's work. Only an erasure does so. */
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import {
  entryAt,
  git,
  isCheckedOut,
  openRepository,
  readRefs,
  removeFolder,
  retryOnConflict,
  updateRefs,
} from '@brood/git';
import { abortAttempts } from './attempt-folders.ts';
import { findSnapshot } from './snapshot.ts';
import { pathsOf, refsOf, type Worktree } from './worktree.ts';

/** In a repository that has erased objects. */
const PRUNE_DUE_FILE = 'brood-prune-due';

/**
 * Resolves to whether the branch stays, because a person has moved it or has it checked out. `isOwn`: nobody but Brood
 * writes in the repository, so its objects can be pruned.
 */
export async function eraseWorktree(worktree: Worktree, { isOwn }: { isOwn: boolean }): Promise<boolean> {
  const paths = pathsOf(worktree);
  await abortAttempts(paths, 'create', 'restore', 'remove', 'read', 'trash');
  await removeFolder(paths.folder);
  if (!(await entryAt(worktree.gitDir))) return false;
  if (isOwn) await writeFile(join(worktree.gitDir, PRUNE_DUE_FILE), '');
  const repository = await openRepository(worktree.gitDir);
  const refs = refsOf(worktree);
  const { isKept } = await retryOnConflict(async () => {
    const found = await readRefs(repository, Object.values(refs));
    const snapshot = await findSnapshot(repository, worktree);
    // Without either, the name is free, or another worktree's.
    if (!snapshot && !found.has(refs.base)) return { isKept: false };
    const tip = found.get(refs.branch);
    const synced = found.get(refs.synced) ?? snapshot?.synced ?? worktree.base;
    const isKept = tip !== undefined && (tip !== synced || (await isCheckedOut(repository, worktree.branch)));
    const doomed = [
      refs.base,
      refs.synced,
      refs.head,
      ...(snapshot ? [refs.snapshot] : []),
      ...(isKept ? [] : [refs.branch]),
    ];
    const deletions = doomed.map((ref) => ({ ref, from: found.get(ref), to: undefined }));
    return (await updateRefs(repository, deletions)) ? { isKept } : undefined;
  });
  return isKept;
}

/** Deletes the objects of erased work, unless a checkout may still borrow them. The last one to go calls this again. */
export async function pruneIfDue({ gitDir }: Worktree): Promise<void> {
  const marker = join(gitDir, PRUNE_DUE_FILE);
  if (!(await entryAt(marker))) return;
  const repository = await openRepository(gitDir);
  if (
    (await readRefs(repository, ['refs/brood/worktrees'])).keys().some((ref) => ref.startsWith('refs/brood/worktrees/'))
  )
    return;
  await git(repository, ['reflog', 'expire', '--expire-unreachable=now', '--all']);
  await git(repository, ['gc', '--quiet', '--prune=now']);
  await rm(marker, { force: true });
}
