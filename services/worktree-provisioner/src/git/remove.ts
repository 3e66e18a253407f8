import { rename } from 'node:fs/promises';
import { join } from 'node:path';
import { inAttempt, sweep } from './attempt-folders.ts';
import { planDelivery, resultOf } from './branch.ts';
import { capture } from './capture-work.ts';
import { entryAt } from './files.ts';
import { readRefs, swapRefs, untilSettled } from './refs.ts';
import { openRepository } from './repository.ts';
import type { GitPlace } from './run-git.ts';
import { sendObjects } from './shadow-git-dir.ts';
import { readSnapshot, writeSnapshot } from './snapshot.ts';
import { homeOf, listSome, refsOf, type Worktree, WorktreeError } from './worktree.ts';

/**
 * Syncs the branch, saves the child's work at the ref `snapshot`, and only then deletes the checkout.
 * Stop the child first: what it writes during the call may be lost.
 */
export async function removeWorktree(worktree: Worktree): Promise<{ snapshot: string }> {
  const home = homeOf(worktree);
  // The snapshot is about to be the only copy, so it must be on the disk.
  const repository = { ...(await openRepository(worktree.gitDir)), config: ['core.fsync=objects,reference'] };
  await inAttempt(home, 'remove', async (attempt) => {
    if (!(await entryAt(worktree.path))) return;
    await untilSettled(() => save(repository, worktree, attempt));
    await sweep(home, 'create', 'restore');
    await rename(worktree.path, join(attempt, 'removed'));
    await rename(home.index, join(attempt, 'index'));
  }).catch(async (error) => {
    if (await entryAt(worktree.path)) throw error;
  });
  await readSnapshot(repository, worktree);
  await sweep(home, 'remove', 'read');
  return { snapshot: refsOf(worktree).snapshot };
}

async function save(repository: GitPlace, worktree: Worktree, attempt: string): Promise<true | undefined> {
  const refs = refsOf(worktree);
  const found = await readRefs(repository, Object.values(refs));
  const { view, work, findUncaptured } = await capture(worktree, attempt);
  const uncaptured = await findUncaptured();
  if (uncaptured.length > 0) {
    throw new WorktreeError(
      `A snapshot cannot hold what is in a nested repository or a changed submodule: ${listSome(uncaptured)}. ` +
        `Move that out of ${worktree.path}, or undo it, first.`,
    );
  }
  const previous = found.get(refs.snapshot);
  const { swaps, synced } = await planDelivery(repository, worktree, found, await resultOf(view, worktree, work));
  const snapshot = await writeSnapshot(view, worktree, { ...work, id: worktree.id, synced }, previous);
  await sendObjects(view, repository, snapshot, worktree.base);
  const saved = await swapRefs(repository, [
    ...swaps.filter(({ ref }) => ref === refs.branch),
    { ref: refs.snapshot, from: previous, to: snapshot },
    ...[refs.base, refs.synced, refs.head].map((ref) => ({ ref, from: found.get(ref), to: undefined })),
  ]);
  return saved || undefined;
}
