import { inAttempt } from './attempt-folders.ts';
import { type BranchHeld, planBranchUpdate, resultCommit } from './branch.ts';
import { type Capture, capture } from './capture-work.ts';
import { entryAt } from './files.ts';
import { readRefs, retryOnConflict, updateRefs } from './refs.ts';
import { openRepository } from './repository.ts';
import { type GitLocation, git } from './run-git.ts';
import { emptyShadowGitDir, sendObjects } from './shadow-git-dir.ts';
import { readSnapshot } from './snapshot.ts';
import { pathsOf, refsOf, type Worktree } from './worktree.ts';

/** More than a person or a model will read. The whole change is in the checkout or its snapshot. */
const MAX_PATCH_BYTES = 1024 * 1024;

const DIFF = ['diff-tree', '-r', '--find-renames', '--no-ext-diff', '--no-textconv'];

export interface SyncResult {
  head: string;
  /** From the base to the working files, so uncommitted and untracked ones count. */
  diffstat: { files: number; insertions: number; deletions: number };
  /** Set if the branch was left alone. The user's repository has `head` all the same. */
  branchHeld?: BranchHeld;
  /** Nested repositories and changed submodules. What is in them is in neither the branch nor the diffstat. */
  uncaptured?: string[];
}

/** Brings the child's commits to its branch in the user's repository. */
export async function syncWorktree(worktree: Worktree): Promise<SyncResult> {
  const repository = await openRepository(worktree.gitDir);
  return inAttempt(pathsOf(worktree), 'read', (attempt) =>
    retryOnConflict(async () => {
      const refs = refsOf(worktree);
      const found = await readRefs(repository, Object.values(refs));
      const { shadow, work, findUncaptured, isRemoved } = await currentWork(repository, worktree, attempt);
      const head = await resultCommit(shadow, worktree, work);
      await sendObjects(shadow, repository, head, worktree.base);
      const { updates, branchHeld } = await planBranchUpdate(repository, worktree, found, head);
      const keepHead = isRemoved ? [] : [{ ref: refs.head, from: found.get(refs.head), to: head }];
      if (!(await updateRefs(repository, [...keepHead, ...updates]))) return undefined;

      const summary = await git(shadow, [...DIFF, '--shortstat', worktree.base, work.files]);
      const count = (word: string) => Number(summary.match(new RegExp(`(\\d+) ${word}`))?.[1] ?? 0);
      const diffstat = { files: count('file'), insertions: count('insertion'), deletions: count('deletion') };
      const uncaptured = await findUncaptured();
      return { head, diffstat, branchHeld, ...(uncaptured.length > 0 && { uncaptured }) };
    }),
  );
}

/** The change that `diffstat` counts, as a patch. Binary files are named, not shown. */
export async function diffWorktree(worktree: Worktree): Promise<{ patch: string; truncated: boolean }> {
  const repository = await openRepository(worktree.gitDir);
  return inAttempt(pathsOf(worktree), 'read', async (attempt) => {
    const { shadow, work } = await currentWork(repository, worktree, attempt);
    const options = { stopAfterBytes: MAX_PATCH_BYTES, encoding: 'latin1' } as const;
    const bytes = Buffer.from(await git(shadow, [...DIFF, '--patch', worktree.base, work.files], options), 'latin1');
    const truncated = bytes.length > MAX_PATCH_BYTES;
    const end = truncated ? bytes.lastIndexOf('\n', MAX_PATCH_BYTES - 1) + 1 : bytes.length;
    return { patch: bytes.toString('utf8', 0, end), truncated };
  });
}

async function currentWork(
  repository: GitLocation,
  worktree: Worktree,
  attempt: string,
): Promise<Capture & { isRemoved?: true }> {
  if (await entryAt(worktree.path)) return capture(worktree, attempt);
  return {
    shadow: await emptyShadowGitDir(worktree, attempt),
    work: await readSnapshot(repository, worktree),
    findUncaptured: async () => [],
    isRemoved: true,
  };
}
