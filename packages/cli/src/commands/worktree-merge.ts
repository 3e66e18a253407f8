import type { WorktreeView } from '@brood/client';
import { listSome, type MergeOutcome, saveCheckpoint, UserCheckout } from '@brood/git';
import { checkpointsFolder, prepareDataDir } from '@brood/service/data-folder';
import { type ClientFlags, findBrood } from '../connect.ts';
import { runIdOf } from '../lookup.ts';
import { pluralise } from '../terminal/format.ts';
import { oneLine, printJson } from '../terminal/text.ts';

type Flags = ClientFlags & { all?: boolean; dryRun?: boolean };

type Outcome = MergeOutcome | { status: 'no-changes' } | { status: 'skipped'; reason: string };

/** A branch to merge, or why there is none. */
type Candidate = { branch: string } & ({ tip: string; fetched?: true } | Outcome);

async function named(checkout: UserCheckout, branch: string): Promise<Candidate> {
  const tip = await checkout.tipOf(branch);
  if (!tip) throw new Error(`this repository has no branch ${branch}: see \`brood worktree ls\``);
  return { branch, tip };
}

/** `repository` is the guest's own, if the branch is there. */
async function candidateOf(checkout: UserCheckout, worktree: WorktreeView, repository?: string): Promise<Candidate> {
  const { branch = worktree.sessionKey, base, head, lastRunStatus } = worktree;
  const skipped = (reason: string): Candidate => ({ branch, status: 'skipped', reason });
  if (head !== undefined && head === base && lastRunStatus === 'done') return { branch, status: 'no-changes' };
  if (head !== undefined && (await checkout.contains(head)) && head !== base)
    return { branch, status: 'already-merged' };
  if (lastRunStatus !== 'done') {
    const how = repository ? `run: git pull ${repository} ${branch}` : 'name its branch.';
    const advice = head !== undefined && head !== base ? ` To merge it anyway, ${how}` : '';
    return skipped(`Its run's status is ${lastRunStatus ?? 'unknown'}.${advice}`);
  }
  if (head === undefined) return skipped('Its work did not reach its branch. `brood show` says why.');
  if (repository) {
    const isRelated = await checkout.fetch(repository, branch, head).catch((error: Error) => error.message);
    if (isRelated === true) return { branch, tip: head, fetched: true };
    return skipped(
      isRelated ? `It could not be fetched from its guest's repository. ${isRelated}` : 'It is of another project.',
    );
  }
  // Another repository may have a branch of the same name, but not this commit.
  if (!(await checkout.commitOf(head))) {
    return skipped('It is in another repository. Merge it there, or if it is in a clone, use `brood worktree push`.');
  }
  const tip = await checkout.tipOf(branch);
  if (tip && (await checkout.contains(head, tip))) return { branch, tip };
  return skipped(`The branch was deleted or lacks its work, which is the commit ${head}.`);
}

async function candidatesOf(checkout: UserCheckout, target: string, flags: Flags): Promise<Candidate[]> {
  if (target.startsWith('brood/')) return [await named(checkout, target)];
  const brood = await findBrood(flags);
  if (!brood) throw new Error(`no Brood is running to look up "${target}": name branches as brood/NAME, or use --all`);
  const worktrees = await brood.worktrees(await runIdOf(brood, target));
  if (worktrees.length === 0) throw new Error(`neither the run "${target}" nor any below it has a worktree`);
  return Promise.all(
    worktrees.map(async (worktree) => {
      const last = worktree.lastRunId && worktree.head ? await brood.getRun(worktree.lastRunId) : undefined;
      return candidateOf(checkout, worktree, last?.worktree?.repository);
    }),
  );
}

/** `revision` is what git knows its commits by. */
function describe(revision: string, outcome: Outcome, { dryRun }: Flags): string {
  switch (outcome.status) {
    case 'merged':
      return dryRun ? 'would merge' : 'merged';
    case 'already-merged':
      return 'already merged';
    case 'no-changes':
      return 'no changes';
    case 'conflict':
      return `not merged. It conflicts in ${listSome(outcome.files)}. To resolve that: git merge ${revision}`;
    case 'blocked':
      if (outcome.files.length === 0) return `not merged. ${outcome.reason}`;
      return `not merged. ${outcome.reason} Commit, stash or move these first: ${listSome(outcome.files)}`;
    case 'skipped':
      return `not merged. ${outcome.reason}`;
  }
}

export async function merge(targets: string[], flags: Flags): Promise<void> {
  if (targets.length > 0 === Boolean(flags.all)) throw new Error('give either runs or branches, or --all');
  const checkout = await UserCheckout.open(process.cwd());
  if (!checkout) throw new Error('this is no git checkout: run the command where the branches are to be merged');
  const wanted = flags.all ? await checkout.branches('no-merged') : targets;
  const candidates = (await Promise.all(wanted.map((target) => candidatesOf(checkout, target, flags)))).flat();

  const reason = `the merge of ${candidates.length > 1 ? `${candidates.length} branches` : candidates[0]?.branch}`;
  let isSaved = false;
  // One for all the branches, so that one undo takes the whole command back.
  async function beforeChange() {
    if (!isSaved) await saveCheckpoint(checkpointsFolder(await prepareDataDir(flags.data)), process.cwd(), reason);
    isSaved = true;
  }

  const results: ({ branch: string } & Outcome)[] = [];
  for (const candidate of candidates) {
    const { branch } = candidate;
    const outcome =
      'tip' in candidate ? await checkout.merge(branch, candidate.tip, { ...flags, beforeChange }) : candidate;
    results.push({ branch, ...outcome });
    const revision = 'fetched' in candidate ? candidate.tip : branch;
    if (!flags.json) console.log(oneLine(`${branch}: ${describe(revision, outcome, flags)}`));
  }
  if (flags.json) printJson(results);
  else if (results.length === 0) console.error('No branch under brood/ is left to merge.');
  const left = results.filter(({ status }) => ['conflict', 'blocked', 'skipped'].includes(status)).length;
  if (left > 0)
    throw new Error(
      `${left} of ${pluralise(results.length, 'worktree')} not merged; no conflict is left in your files`,
    );
}
