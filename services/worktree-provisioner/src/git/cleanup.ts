/** Takes back what a worktree has left in the user's repository and in the data folder, except for a child's work. */

import { readlink, rm } from 'node:fs/promises';
import { ignoring } from '@brood/shared';
import { sweep } from './attempt-folders.ts';
import type { Creation } from './create.ts';
import { entryAt } from './files.ts';
import { readRefs, swapRefs, untilSettled } from './refs.ts';
import { isCheckedOut, openRepository } from './repository.ts';
import type { GitPlace } from './run-git.ts';
import { findSnapshot, holdsWork } from './snapshot.ts';
import { homeOf, refsOf, type Worktree } from './worktree.ts';
import { alreadyMade, homeFor } from './worktree-record.ts';

/** Ends every attempt to create this worktree. Gives the worktree if one got that far, and else undoes its claim. */
export async function abandonCreation({ id, dataDir }: Pick<Creation, 'id' | 'dataDir'>) {
  const home = await homeFor(id, dataDir);
  await sweep(home, 'create');
  const made = await alreadyMade(home);
  if (made) return made;
  const gitDir = await readlink(home.claimedIn).catch(ignoring('ENOENT'));
  if (gitDir && (await entryAt(gitDir))) {
    const repository = await openRepository(gitDir);
    for (const [ref, base] of await readRefs(repository, [refsOf({ id, name: '*' }).base])) {
      const name = ref.split('/').at(-3) ?? '';
      if (ref === refsOf({ id, name }).base) await releaseName(repository, { id, name, base }, ref, base);
    }
  }
  await rm(home.folder, { recursive: true, force: true });
}

/** Ends every attempt to restore this worktree, and says whether one got that far. */
export async function abandonRestoring(worktree: Worktree): Promise<boolean> {
  await sweep(homeOf(worktree), 'restore');
  return (await entryAt(worktree.path)) !== undefined;
}

/** For a removed worktree that will never be restored. Its snapshot and its branch stay if they hold any work. */
export async function forgetWorktree(worktree: Worktree): Promise<void> {
  const { snapshot } = refsOf(worktree);
  if (await entryAt(worktree.gitDir)) {
    const repository = await openRepository(worktree.gitDir);
    const saved = await findSnapshot(repository, worktree);
    if (saved && !(await holdsWork(repository, worktree, saved.commit))) {
      await releaseName(repository, worktree, snapshot, saved.commit);
    }
  }
  await rm(homeOf(worktree).folder, { recursive: true, force: true });
}

/** Deletes the ref by which a worktree holds its name, and with it a branch that nobody has used. */
async function releaseName(
  repository: GitPlace,
  worktree: Pick<Worktree, 'id' | 'name' | 'base'>,
  holder: string,
  heldAt: string,
): Promise<void> {
  const { branch, base, synced, head } = refsOf(worktree);
  await untilSettled(async () => {
    const found = await readRefs(repository, [branch, base, synced, head, holder]);
    if (found.get(holder) !== heldAt) return true;
    const isUnused = found.get(branch) === worktree.base && !(await isCheckedOut(repository, `brood/${worktree.name}`));
    const doomed = new Set([...(isUnused ? [branch] : []), synced, head, base, holder]);
    const swaps = [...doomed].map((ref) => ({ ref, from: found.get(ref), to: undefined }));
    return (await swapRefs(repository, swaps)) || undefined;
  });
}
