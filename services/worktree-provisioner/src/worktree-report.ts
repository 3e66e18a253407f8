// What a run's result says about its branch.

import { listSome } from '@brood/git/errors';
import type { WorktreeReport } from '@brood/shared';
import type { Delivery } from './git/index.ts';
import type { Worktree } from './git/worktree.ts';

const BRANCH_HELD_MESSAGES = {
  'checked-out': 'The branch is checked out, so it was not moved to the head. Merge the head by its id.',
  'moved-by-user': 'The branch has other commits on it, so it was not moved to the head. Merge the head by its id.',
};

export const joinSentences = (...sentences: (string | false | undefined)[]): string | undefined =>
  sentences.filter(Boolean).join(' ') || undefined;

export function reportOf(checkout: Worktree, delivery: Delivery): WorktreeReport {
  const { path, branch, base } = checkout;
  const { head, diffstat, hasBranch, branchHeld, leftovers, leftBehind, uncaptured, commitError } = delivery;
  const isUnchanged = head === base && diffstat.files === 0;
  const note = joinSentences(
    !hasBranch && isUnchanged && 'It changed nothing, so there is no branch.',
    !hasBranch && head !== base && 'The branch has been deleted, and there is nothing new for it.',
    leftovers && 'The head is a commit that Brood made of its uncommitted changes, without hooks.',
    checkout.note,
    checkout.withheld &&
      `It did not get these secret files of .worktreeinclude, which sandbox.allowSecretFiles does not name: ${listSome(checkout.withheld)}.`,
  );
  const error = joinSentences(
    commitError && `Its uncommitted changes could not be committed, and are only in the checkout. ${commitError}`,
    branchHeld && BRANCH_HELD_MESSAGES[branchHeld],
    leftovers?.conflicts && `It left conflicts unresolved, so these may hold conflict markers: ${leftovers.conflicts}.`,
    leftBehind.length > 0 && `These hold commits that are only in the checkout: ${listSome(leftBehind)}.`,
    uncaptured &&
      `What is in these secret files, submodules or nested repositories is only in the checkout: ${listSome(uncaptured)}.`,
    checkout.shortfall,
  );
  const repository = checkout.guestId && checkout.repository;
  return { path, branch, repository, base, head, diffstat, note, error };
}
