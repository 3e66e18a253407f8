// The branches that a conversation's children have made, and where they stand with this checkout.
import type { WorktreeView } from '@brood/client';
import pMap from 'p-map';
import { pluralise } from '../terminal/format.ts';
import type { RunTree } from '../terminal/run-tree.ts';
import { oneLine } from '../terminal/text.ts';
import type { ChatContext } from './context.ts';
import { nameOf } from './names.ts';
import { bold, dim } from './theme.ts';

/** Each is a request or a git process. */
const AT_ONCE = 8;

/** `name` is that of the child, since a branch's own is often just an id. */
export type Branch = WorktreeView & { branch: string; name: string; isMerged: boolean };

/** Oldest first. Those without changes are left out, since they have been deleted. */
export async function branchesOf({ connection }: ChatContext, trees: readonly RunTree[]): Promise<Branch[]> {
  const roots = trees.flatMap(({ root }) => root?.run.runId ?? []);
  const found = await pMap(roots, (id) => connection.call((brood) => brood.worktrees(id)), { concurrency: AT_ONCE });
  const bySession = new Map(found.flat().map((worktree) => [worktree.sessionKey, worktree]));
  const changed = [...bySession.values()].filter(({ branch, base, head }) => branch && head !== base);
  if (changed.length === 0) return [];
  const checkout = await (await import('@brood/git')).UserCheckout.open(process.cwd());
  const nodes = Map.groupBy(
    trees.flatMap((tree) => tree.nodes),
    ({ run }) => run.sessionKey,
  );
  const withState = async (worktree: WorktreeView) => {
    const { branch = '', head } = worktree;
    const run = nodes.get(worktree.sessionKey)?.[0]?.run;
    const name = run ? nameOf(run) : oneLine(worktree.label ?? '');
    return { ...worktree, branch, name, isMerged: head !== undefined && ((await checkout?.contains(head)) ?? false) };
  };
  return pMap(changed, withState, { concurrency: AT_ONCE });
}

export function describeBranch({ name, branch, diffstat, isMerged, lastRunStatus }: Branch): string {
  const size = diffstat && `${pluralise(diffstat.files, 'file')}, +${diffstat.insertions} -${diffstat.deletions}`;
  const state = isMerged ? 'merged' : lastRunStatus !== 'done' && lastRunStatus;
  return `${bold(name)} ${dim(oneLine(branch))} ${[size, state].filter(Boolean).join(' · ')}`;
}

/** Those that are named, by their child or their branch, or else all that are not merged. */
export function chooseBranches(branches: Branch[], names: string): Branch[] {
  if (!names) return branches.filter(({ isMerged }) => !isMerged);
  return names.split(/\s+/).map((name) => {
    const matches = branches.filter((one) => one.name === name || [name, `brood/${name}`].includes(one.branch));
    const [found, other] = matches.length > 1 ? matches.filter(({ isMerged }) => !isMerged) : matches;
    if (!found || other) throw new Error(`${name} is not the name of one child's branch. /branches lists them.`);
    return found;
  });
}
