import { type GitLocation, gitLine, headCommit, isCheckedOut, nameAsText, type RefUpdate } from '@brood/git';
import type { Capture } from './capture-work.ts';
import { readSnapshot } from './snapshot.ts';
import { refsOf, type Worktree } from './worktree.ts';

/** Why the branch was left where it is. */
export type BranchHeld = 'checked-out' | 'moved-by-user';

/** Each costs a run of git. */
const MAX_TIPS_CHECKED = 50;

type Captured = Pick<Capture, 'shadow' | 'work' | 'sourceRefs'>;

/**
 * The commit that the user's branch should show: the child's HEAD, on whatever branch, unless that would drop
 * commits from the child's own `brood/<name>`, or the child is only looking at the user's history.
 */
export async function resultCommit(captured: Captured, worktree: Worktree): Promise<string> {
  const { shadow, work, sourceRefs } = captured;
  const head = headCommit(work);
  const own = work.refs[refsOf(worktree).branch];
  if (!head || !own || head === own) return head ?? own ?? worktree.base;
  const isDetached = work.head === head;
  const isUsers = isDetached ? !(await hasNewCommits(captured, head, [])) : sourceRefs.has(`${head} ${work.head}`);
  if (isUsers) return own;
  const fork = await gitLine(shadow, ['merge-base', own, head], { mayFindNothing: true });
  return fork === own || (own === worktree.base && fork !== head) ? head : own;
}

/** Whether `tip` has commits that neither `known` nor the user's own branches and tags have. */
async function hasNewCommits({ shadow, sourceRefs }: Captured, tip: string, known: string[]): Promise<boolean> {
  // The branch of one of its children may begin at a commit of the child's.
  const users = [...sourceRefs].filter((line) => !line.includes(' refs/heads/brood/'));
  const input = [tip, ...[...known, ...users].map((line) => `^${line.split(' ')[0]}`), ''].join('\n');
  return (await gitLine(shadow, ['rev-list', '-1', '--ignore-missing', '--stdin'], { input })) !== '';
}

/** The child's other branches, HEAD and stash, where they hold commits that `result` lacks. */
export async function findLeftBehind(captured: Captured, result: string): Promise<string[]> {
  const { head, refs, stash } = captured.work;
  const branches = Object.entries(refs).filter(([ref]) => ref.startsWith('refs/heads/'));
  const tips = head.startsWith('refs/') ? branches : [['HEAD', head], ...branches];
  const found = stash.length > 0 ? ['the stash'] : [];
  for (const [ref = '', tip = ''] of tips.slice(0, MAX_TIPS_CHECKED)) {
    const isOwn = tip !== result && !captured.sourceRefs.has(`${tip} ${ref}`);
    if (isOwn && (await hasNewCommits(captured, tip, [result]))) found.push(nameAsText(ref.replace('refs/heads/', '')));
  }
  return found;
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
  { deleteIfEmpty = false } = {},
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

  const isEmpty = deleteIfEmpty && head === worktree.base && (!tip || tip === synced);
  if (isEmpty && !(await isCheckedOut(repository, worktree.branch))) {
    const updates = synced === head ? [] : move(refs.synced).updates;
    return { updates: [...updates, { ref: refs.branch, from: tip, to: undefined }], synced: head };
  }
  // With nothing new, a branch that the user has deleted stays deleted.
  if (head === synced && (!tip || tip === head)) return stay;
  if (tip === head) return move(refs.synced);
  if (tip && tip !== synced) return { ...stay, branchHeld: 'moved-by-user' };
  if (await isCheckedOut(repository, worktree.branch)) return { ...stay, branchHeld: 'checked-out' };
  return move(refs.branch, refs.synced);
}
