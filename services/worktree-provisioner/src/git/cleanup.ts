/** Deletes what a worktree has left in the user's repository and in the data folder, except for a child's work. */

import { readlink, rm } from 'node:fs/promises';
import {
  entryAt,
  type GitLocation,
  isCheckedOut,
  openRepository,
  readRefs,
  retryOnConflict,
  updateRefs,
} from '@brood/git';
import { ignoring } from '@brood/shared';
import { abortAttempts } from './attempt-folders.ts';
import type { CreateRequest } from './create.ts';
import { findSnapshot, holdsWork } from './snapshot.ts';
import { pathsOf, refsOf, type Worktree } from './worktree.ts';
import { findCreated, pathsFor } from './worktree-record.ts';

/** Aborts every attempt to create this worktree. Returns the worktree if one finished; otherwise frees its name. */
export async function abandonCreation({ id, dataDir }: Pick<CreateRequest, 'id' | 'dataDir'>) {
  const paths = await pathsFor(id, dataDir);
  await abortAttempts(paths, 'create');
  const made = await findCreated(paths);
  if (made) return made;
  const gitDir = await readlink(paths.claimedIn).catch(ignoring('ENOENT'));
  if (gitDir && (await entryAt(gitDir))) {
    const repository = await openRepository(gitDir);
    for (const [ref, base] of await readRefs(repository, [refsOf({ id, name: '*' }).base])) {
      const name = ref.split('/').at(-3) ?? '';
      if (ref === refsOf({ id, name }).base) await releaseName(repository, { id, name, base }, ref, base);
    }
  }
  await rm(paths.folder, { recursive: true, force: true });
}

/** Aborts every attempt to restore this worktree, and returns whether one finished. */
export async function abandonRestore(worktree: Worktree): Promise<boolean> {
  await abortAttempts(pathsOf(worktree), 'restore');
  return (await entryAt(worktree.path)) !== undefined;
}

/** For a removed worktree that will never be restored. Its snapshot and its branch stay if they hold any work. */
export async function purgeWorktree(worktree: Worktree): Promise<void> {
  const { snapshot } = refsOf(worktree);
  if (await entryAt(worktree.gitDir)) {
    const repository = await openRepository(worktree.gitDir);
    const saved = await findSnapshot(repository, worktree);
    if (saved && !(await holdsWork(repository, worktree, saved.commit))) {
      await releaseName(repository, worktree, snapshot, saved.commit);
    }
  }
  await rm(pathsOf(worktree).folder, { recursive: true, force: true });
}

/** Deletes the ref by which a worktree holds its name, and with it a branch that nobody has used. */
async function releaseName(
  repository: GitLocation,
  worktree: Pick<Worktree, 'id' | 'name' | 'base'>,
  holder: string,
  heldAt: string,
): Promise<void> {
  const { branch, base, synced, head } = refsOf(worktree);
  await retryOnConflict(async () => {
    const found = await readRefs(repository, [branch, base, synced, head, holder]);
    if (found.get(holder) !== heldAt) return true;
    const isUnused = found.get(branch) === worktree.base && !(await isCheckedOut(repository, `brood/${worktree.name}`));
    const toDelete = new Set([...(isUnused ? [branch] : []), synced, head, base, holder]);
    const updates = [...toDelete].map((ref) => ({ ref, from: found.get(ref), to: undefined }));
    return (await updateRefs(repository, updates)) || undefined;
  });
}
