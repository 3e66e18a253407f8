import type { Brood, WorktreeView } from '@brood/client';
import { UserCheckout } from '@brood/git';
import pMap from 'p-map';
import { type ClientFlags, findBrood } from '../connect.ts';
import { listWorktrees, sessionPath } from '../lookup.ts';
import { oneLine, printJson } from '../terminal/text.ts';

type Flags = ClientFlags & { all?: boolean; dryRun?: boolean };

/** Each is a snapshot and a deletion of many files. */
const REMOVALS_AT_ONCE = 8;

interface Pruned {
  what: 'checkout' | 'branch';
  branch?: string;
  error?: string;
}

const isAtWork = ({ lastRunStatus }: WorktreeView) => ['queued', 'running', 'waiting'].includes(lastRunStatus ?? '');

async function isSpent({ base, head, diffstat }: WorktreeView, checkout: UserCheckout | undefined): Promise<boolean> {
  if (head === undefined) return false;
  return head === base ? diffstat?.files === 0 : Boolean(await checkout?.contains(head));
}

async function attempt(pruned: Pruned, { dryRun }: Flags, act: () => Promise<unknown>): Promise<Pruned> {
  if (dryRun) return pruned;
  return act().then(
    () => pruned,
    (error: Error) => ({ ...pruned, error: error.message }),
  );
}

async function removeCheckouts(
  brood: Brood,
  worktrees: WorktreeView[],
  checkout: UserCheckout | undefined,
  flags: Flags,
) {
  const remove = async (worktree: WorktreeView) => {
    if (!flags.all && !(await isSpent(worktree, checkout))) return [];
    const request = () => brood.request('DELETE', `${sessionPath(worktree.sessionKey)}/worktree`);
    return attempt({ what: 'checkout', branch: worktree.branch }, flags, request);
  };
  const idle = worktrees.filter((worktree) => worktree.status === 'ready' && !isAtWork(worktree));
  return (await pMap(idle, remove, { concurrency: REMOVALS_AT_ONCE })).flat();
}

/** Loses nothing: a checkout is saved as a snapshot before it goes, and only merged branches are deleted. */
export async function prune(flags: Flags): Promise<void> {
  const [brood, checkout] = await Promise.all([findBrood(flags), UserCheckout.open(process.cwd())]);
  if (!brood && !checkout)
    throw new Error('no Brood is running, and this is no git checkout: there is nothing to prune');
  if (!brood) console.error('No Brood is running, so only branches are pruned.');
  const worktrees = brood ? await listWorktrees(brood, Number.POSITIVE_INFINITY) : [];
  const results = brood ? await removeCheckouts(brood, worktrees, checkout, flags) : [];

  const kept = new Set(
    [...worktrees.filter(isAtWork), ...results.filter(({ error }) => error)].map(({ branch }) => branch),
  );
  for (const branch of (await checkout?.branches('merged')) ?? []) {
    if (kept.has(branch)) continue;
    results.push(await attempt({ what: 'branch', branch }, flags, async () => checkout?.deleteMergedBranch(branch)));
  }

  if (flags.json) printJson(results);
  else if (results.length === 0) console.error('Nothing to prune.');
  for (const { what, branch, error } of flags.json ? [] : results) {
    const verb = error ? 'Kept' : flags.dryRun ? 'Would remove' : 'Removed';
    console.log(oneLine(`${verb} the ${what === 'branch' ? 'branch' : 'checkout of'} ${branch}. ${error ?? ''}`));
  }
  const failures = results.filter(({ error }) => error).length;
  if (failures > 0) throw new Error(`${failures} of ${results.length} could not be removed`);
}
