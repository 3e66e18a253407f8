import { writeFile } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { inAttempt, sweep } from './attempt-folders.ts';
import { checkOut, fillSubmodules, placeOf, publish, writeRefs } from './checkout.ts';
import { entryAt, makeFolders } from './files.ts';
import { readRefs, swapRefs, untilSettled } from './refs.ts';
import { openRepository } from './repository.ts';
import { type GitPlace, git, signature } from './run-git.ts';
import { type History, readSnapshot } from './snapshot.ts';
import { homeAt, homeOf, refsOf, type Worktree } from './worktree.ts';

/** Brings a removed worktree back at the same path. One that is there is left as it is. */
export async function restoreWorktree(worktree: Worktree): Promise<void> {
  const home = homeOf(worktree);
  await inAttempt(home, 'restore', async (attempt) => {
    if (await entryAt(worktree.path)) return;
    await sweep(home, 'remove', 'read');
    const repository = await openRepository(worktree.gitDir);
    const saved = await readSnapshot(repository, worktree);
    const draft = homeAt(attempt);
    const place = placeOf(draft);
    await checkOut(draft, worktree, saved.commit);
    await git(place, ['read-tree', '--reset', saved.staged]);
    await fillSubmodules(draft, worktree.submodules);
    await makeFolders(draft.checkout, relative(worktree.path, worktree.cwd));
    await writeRefs(draft, saved.head, saved.refs);
    await writeStash(place.gitDir, saved.stash);
    await keepBase(repository, worktree);
    await publish(draft, home, worktree);
  }).catch(async (error) => {
    if (!(await entryAt(worktree.path))) throw error;
  });
  await sweep(home, 'restore');
}

/** The checkout borrows the base's objects, and must keep them even if the user deletes the snapshot. */
async function keepBase(repository: GitPlace, worktree: Worktree): Promise<void> {
  const ref = refsOf(worktree).base;
  await untilSettled(async () => {
    const from = (await readRefs(repository, [ref])).get(ref);
    return (await swapRefs(repository, [{ ref, from, to: worktree.base }])) || undefined;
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
