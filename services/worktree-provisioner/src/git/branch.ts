import type { RefUpdate } from './refs.ts';
import { isCheckedOut } from './repository.ts';
import { type GitLocation, gitLine } from './run-git.ts';
import { type History, headCommit, readSnapshot } from './snapshot.ts';
import { refsOf, type Worktree } from './worktree.ts';

/** Why the branch was left where it is. */
export type BranchHeld = 'checked-out' | 'moved-by-user';

/**
 * The commit that the user's branch should show: the child's HEAD, on whatever branch, unless that would drop
 * commits from the child's own `brood/<name>`.
 */
export async function resultCommit(shadow: GitLocation, worktree: Worktree, history: History): Promise<string> {
  const head = headCommit(history);
  const own = history.refs[refsOf(worktree).branch];
  if (!head || !own || head === own) return head ?? own ?? worktree.base;
  const fork = await gitLine(shadow, ['merge-base', own, head], { mayFindNothing: true });
  return fork === own ? head : own;
}

interface BranchUpdate {
  updates: RefUpdate[];
  /** The commit that Brood last set the branch to, after these updates. */
  synced: string;
  branchHeld?: BranchHeld;
}

/**
 * The ref updates that move the branch to `head`. `found` must have been read before the child's work was: then a call
 * that was frozen in between fails the compare-and-swap, instead of moving the branch back.
 */
export async function planBranchUpdate(
  repository: GitLocation,
  worktree: Worktree,
  found: ReadonlyMap<string, string>,
  head: string,
): Promise<BranchUpdate> {
  const refs = refsOf(worktree);
  const tip = found.get(refs.branch);
  const synced =
    found.get(refs.synced) ??
    (found.has(refs.snapshot) ? (await readSnapshot(repository, worktree)).synced : worktree.base);
  const stay = { updates: [], synced };
  const move = (...moved: string[]) => ({
    updates: moved.map((ref) => ({ ref, from: found.get(ref), to: head })),
    synced: head,
  });

  // With nothing new, a branch that the user has deleted stays deleted.
  if (head === synced && (!tip || tip === head)) return stay;
  if (tip === head) return move(refs.synced);
  if (tip && tip !== synced) return { ...stay, branchHeld: 'moved-by-user' };
  if (await isCheckedOut(repository, worktree.branch)) return { ...stay, branchHeld: 'checked-out' };
  return move(refs.branch, refs.synced);
}
