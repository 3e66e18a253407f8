import {
  entryAt,
  type GitLocation,
  git,
  headCommit,
  openRepository,
  readRefs,
  retryOnConflict,
  sendObjects,
  updateRefs,
} from '@brood/git';
import { messageOf } from '@brood/shared';
import { inAttempt } from './attempt-folders.ts';
import { type BranchHeld, findLeftBehind, planBranchUpdate, resultCommit } from './branch.ts';
import { type Capture, capture } from './capture-work.ts';
import { commitLeftovers, readLeftovers } from './commit-leftovers.ts';
import { emptyShadowGitDir } from './shadow-git-dir.ts';
import { readSnapshot, type Work } from './snapshot.ts';
import { readSourceRefs } from './source-refs.ts';
import { pathsOf, refsOf, type Worktree } from './worktree.ts';

/** More than a person or a model will read. The whole change is in the checkout or its snapshot. */
const MAX_PATCH_BYTES = 1024 * 1024;

/** One commits, and the next finds nothing left. More are needed only while a command still writes. */
const MAX_COMMIT_ATTEMPTS = 5;

const DIFF = ['diff-tree', '-r', '--find-renames', '--no-ext-diff', '--no-textconv'];

export interface SyncResult {
  head: string;
  /** From the base to the working files, so uncommitted and untracked ones count. */
  diffstat: { files: number; insertions: number; deletions: number };
  /** Set if the branch was left alone. The user's repository has `head` all the same. */
  branchHeld?: BranchHeld;
  /** Hidden secret files, nested repositories and changed submodules, which are in neither the branch nor the diffstat. */
  uncaptured?: string[];
}

export interface Delivery extends SyncResult {
  /** Whether the user's repository has the branch. */
  hasBranch: boolean;
  /** `head` is a commit that Brood made for the child. */
  leftovers?: { conflicts?: string };
  /** Where the checkout has commits that `head` lacks. */
  leftBehind: string[];
  /** Why what the child left could not be committed. */
  commitError?: string;
}

/** Brings the child's commits to its branch in the user's repository. */
export function syncWorktree(worktree: Worktree): Promise<SyncResult> {
  return withCurrentWork(worktree, async (reading) => (await moveBranch(worktree, reading, false))?.result);
}

/**
 * For a run that has ended: commits what it left, under `subject`, and brings all of it to the branch. A branch that
 * would hold nothing is deleted.
 */
export function deliverWorktree(worktree: Worktree, subject: string): Promise<Delivery> {
  let commits = 0;
  let commitError: string | undefined;
  return withCurrentWork(worktree, async (reading) => {
    const { captured } = reading;
    if ('finishIndex' in captured && commits++ < MAX_COMMIT_ATTEMPTS) {
      const isCurrent = await commitLeftovers(worktree, captured, subject).catch((error) => {
        commitError = messageOf(error);
        return true;
      });
      if (!isCurrent) return undefined;
    }
    const moved = await moveBranch(worktree, reading, true);
    if (!moved) return undefined;
    const { result, hasBranch } = moved;
    const leftovers = result.head === worktree.base ? undefined : await readLeftovers(captured.shadow, result.head);
    if (commits > MAX_COMMIT_ATTEMPTS) commitError = 'Something kept changing the checkout.';
    return { ...result, hasBranch, leftovers, leftBehind: await findLeftBehind(captured, result.head), commitError };
  });
}

interface Reading {
  repository: GitLocation;
  /** The worktree's refs, as they were before the work was read. */
  found: ReadonlyMap<string, string>;
  captured: Awaited<ReturnType<typeof currentWork>>;
}

/** Reads the work again until `use` gives a result. */
async function withCurrentWork<T>(worktree: Worktree, use: (reading: Reading) => Promise<T | undefined>): Promise<T> {
  const repository = await openRepository(worktree.gitDir);
  return inAttempt(pathsOf(worktree), 'read', (attempt) =>
    retryOnConflict(async () => {
      const found = await readRefs(repository, Object.values(refsOf(worktree)));
      return use({ repository, found, captured: await currentWork(repository, worktree, attempt) });
    }),
  );
}

async function moveBranch(worktree: Worktree, { repository, found, captured }: Reading, deleteIfEmpty: boolean) {
  const { shadow, work, findUncaptured } = captured;
  const refs = refsOf(worktree);
  const head = await resultCommit(captured, worktree);
  if (head !== worktree.base) await sendObjects(shadow, repository, head, worktree.base);
  const { updates, branchHeld } = await planBranchUpdate(repository, worktree, found, head, { deleteIfEmpty });
  const keepHead = 'isRemoved' in captured ? [] : [{ ref: refs.head, from: found.get(refs.head), to: head }];
  if (!(await updateRefs(repository, [...keepHead, ...updates]))) return undefined;

  const summary = await git(shadow, [...DIFF, '--shortstat', worktree.base, endOfDiff(work, head)]);
  const count = (word: string) => Number(summary.match(new RegExp(`(\\d+) ${word}`))?.[1] ?? 0);
  const diffstat = { files: count('file'), insertions: count('insertion'), deletions: count('deletion') };
  const uncaptured = await findUncaptured();
  const result: SyncResult = { head, diffstat, branchHeld, ...(uncaptured.length > 0 && { uncaptured }) };
  const update = updates.find(({ ref }) => ref === refs.branch);
  return { result, hasBranch: update ? update.to !== undefined : found.has(refs.branch) };
}

/** The working files, unless they belong to another line of history than the branch's. */
const endOfDiff = (work: Work, result: string): string =>
  (headCommit(work) ?? result) === result ? work.files : result;

/** The change that `diffstat` counts, as a patch. Binary files are named, not shown. */
export async function diffWorktree(worktree: Worktree): Promise<{ patch: string; truncated: boolean }> {
  const repository = await openRepository(worktree.gitDir);
  return inAttempt(pathsOf(worktree), 'read', async (attempt) => {
    const captured = await currentWork(repository, worktree, attempt);
    const range = [worktree.base, endOfDiff(captured.work, await resultCommit(captured, worktree))];
    const options = { stopAfterBytes: MAX_PATCH_BYTES, encoding: 'latin1' } as const;
    const bytes = Buffer.from(await git(captured.shadow, [...DIFF, '--patch', ...range], options), 'latin1');
    const truncated = bytes.length > MAX_PATCH_BYTES;
    const end = truncated ? bytes.lastIndexOf('\n', MAX_PATCH_BYTES - 1) + 1 : bytes.length;
    return { patch: bytes.toString('utf8', 0, end), truncated };
  });
}

async function currentWork(
  repository: GitLocation,
  worktree: Worktree,
  attempt: string,
): Promise<Capture | (Omit<Capture, 'conflicts' | 'finishIndex'> & { isRemoved: true })> {
  if (await entryAt(worktree.path)) return capture(worktree, attempt);
  return {
    shadow: await emptyShadowGitDir(worktree, attempt),
    work: await readSnapshot(repository, worktree),
    sourceRefs: await readSourceRefs(pathsOf(worktree)),
    findUncaptured: async () => [],
    isRemoved: true,
  };
}
