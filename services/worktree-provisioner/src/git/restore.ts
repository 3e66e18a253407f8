import { writeFile } from 'node:fs/promises';
import { join, relative } from 'node:path';
import {
  entryAt,
  type GitLocation,
  git,
  gitList,
  type History,
  makeFolders,
  openRepository,
  readRefs,
  retryOnConflict,
  signature,
  updateRefs,
} from '@brood/git';
import { abortAttempts, inAttempt } from './attempt-folders.ts';
import {
  checkOut,
  checkOutSubmodules,
  gitLocationOf,
  listSkipped,
  publish,
  stopSkipping,
  writeRefs,
} from './checkout.ts';
import { readSnapshot, type Work } from './snapshot.ts';
import { pathsAt, pathsOf, refsOf, type Worktree } from './worktree.ts';

/** Brings a removed worktree back at the same path. One that is there is left as it is. */
export async function restoreWorktree(worktree: Worktree): Promise<void> {
  const paths = pathsOf(worktree);
  await inAttempt(paths, 'restore', async (attempt) => {
    if (await entryAt(worktree.path)) return;
    await abortAttempts(paths, 'remove', 'read');
    const repository = await openRepository(worktree.gitDir);
    const saved = await readSnapshot(repository, worktree);
    const draft = pathsAt(attempt);
    const location = gitLocationOf(draft);
    await checkOut(draft, worktree, saved.commit);
    await checkOutSkippedChanges(location, saved);
    await git(location, ['read-tree', '--reset', saved.staged]);
    await checkOutSubmodules(draft, worktree.submodules);
    await makeFolders(draft.checkout, relative(worktree.path, worktree.cwd));
    await writeRefs(draft, saved.head, saved.refs);
    await writeStash(location.gitDir, saved.stash);
    await writeBaseRef(repository, worktree);
    await publish(draft, paths, worktree);
  }).catch(async (error) => {
    if (!(await entryAt(worktree.path))) throw error;
  });
  await abortAttempts(paths, 'restore');
}

/** Unstaged changes outside a sparse checkout would be in neither the files nor the index. */
async function checkOutSkippedChanges(location: GitLocation, { staged, files }: Work): Promise<void> {
  if (staged === files) return;
  const changed = new Set(await gitList(location, ['diff-tree', '-r', '-z', '--name-only', staged, files]));
  const names = (await listSkipped(location)).filter((name) => changed.has(name));
  if (names.length === 0) return;
  await stopSkipping(location, names);
  await gitList(location, ['checkout-index', '-z', '--stdin'], names);
}

/** The checkout borrows the base's objects, and must keep them even if the user deletes the snapshot. */
async function writeBaseRef(repository: GitLocation, worktree: Worktree): Promise<void> {
  const ref = refsOf(worktree).base;
  await retryOnConflict(async () => {
    const from = (await readRefs(repository, [ref])).get(ref);
    return (await updateRefs(repository, [{ ref, from, to: worktree.base }])) || undefined;
  });
}

/** The stash is a ref and its reflog. */
async function writeStash(gitDir: string, stash: History['stash']): Promise<void> {
  const top = stash.at(-1);
  if (!top) return;
  const lines = stash.map(({ commit, message }, index) => {
    const before = stash[index - 1]?.commit ?? '0'.repeat(commit.length);
    return `${before} ${commit} ${signature()}\t${message}\n`;
  });
  await makeFolders(gitDir, 'logs/refs');
  await writeFile(join(gitDir, 'logs/refs/stash'), lines.join(''), 'latin1');
  await writeFile(join(gitDir, 'refs/stash'), `${top.commit}\n`);
}
