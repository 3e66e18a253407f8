import { rename } from 'node:fs/promises';
import { join } from 'node:path';
import {
  entryAt,
  type GitLocation,
  listSome,
  openRepository,
  readRefs,
  retryOnConflict,
  sendObjects,
  updateRefs,
  WorktreeError,
} from '@brood/git';
import { layersOf } from '@brood/machines';
import { ignoring } from '@brood/shared';
import { abortAttempts, inAttempt } from './attempt-folders.ts';
import { planBranchUpdate, resultCommit } from './branch.ts';
import { capture } from './capture-work.ts';
import { readSnapshot, writeSnapshot } from './snapshot.ts';
import { pathsOf, refsOf, type Worktree } from './worktree.ts';

/**
 * Syncs the branch, saves the child's work at the ref `snapshot`, and only then deletes the checkout.
 * Stop the child first: what it writes during the call may be lost.
 */
export async function removeWorktree(worktree: Worktree): Promise<{ snapshot: string }> {
  const paths = pathsOf(worktree);
  // The snapshot is about to be the only copy, so it must be on the disk.
  const repository = { ...(await openRepository(worktree.gitDir)), config: ['core.fsync=objects,reference'] };
  await inAttempt(paths, 'remove', async (attempt) => {
    // They go last, so an earlier call may have died before it came to them.
    const removeLayers = () => rename(layersOf(worktree.path), join(attempt, 'layers')).catch(ignoring('ENOENT'));
    if (!(await entryAt(worktree.path))) return removeLayers();
    await retryOnConflict(() => save(repository, worktree, attempt));
    await abortAttempts(paths, 'create', 'restore');
    await rename(worktree.path, join(attempt, 'removed'));
    await rename(paths.index, join(attempt, 'index'));
    await removeLayers();
  }).catch(async (error) => {
    if (await entryAt(worktree.path)) throw error;
  });
  await readSnapshot(repository, worktree);
  await abortAttempts(paths, 'remove', 'read');
  return { snapshot: refsOf(worktree).snapshot };
}

async function save(repository: GitLocation, worktree: Worktree, attempt: string): Promise<true | undefined> {
  const refs = refsOf(worktree);
  const found = await readRefs(repository, Object.values(refs));
  const captured = await capture(worktree, attempt);
  const { shadow, work, findUncaptured } = captured;
  const uncaptured = await findUncaptured();
  if (uncaptured.length > 0) {
    throw new WorktreeError(
      `A snapshot cannot hold a hidden secret file, or what is in a nested repository or a changed submodule: ${listSome(uncaptured)}. ` +
        `Move that out of ${worktree.path}, or undo it, first.`,
    );
  }
  const previous = found.get(refs.snapshot);
  const { updates, synced } = await planBranchUpdate(
    repository,
    worktree,
    found,
    await resultCommit(captured, worktree),
    { deleteIfEmpty: true },
  );
  const snapshot = await writeSnapshot(shadow, worktree, { ...work, id: worktree.id, synced }, previous);
  await sendObjects(shadow, repository, snapshot, worktree.base);
  const saved = await updateRefs(repository, [
    ...updates.filter(({ ref }) => ref === refs.branch),
    { ref: refs.snapshot, from: previous, to: snapshot },
    ...[refs.base, refs.synced, refs.head].map((ref) => ({ ref, from: found.get(ref), to: undefined })),
  ]);
  return saved || undefined;
}
