import type { Change } from '@brood/shared';
import { encodeBudgetWatches } from './budgets.ts';
import { type Claim, claimGuard } from './claim.ts';
import { Commit } from './commit.ts';
import { encodeEffect } from './encode-effects.ts';
import { encodeMoves } from './encode-moves.ts';
import { encodeRun, encodeSession } from './encode-records.ts';
import { encodeTimeline } from './run-timeline.ts';
import { encodeUsage } from './usage.ts';

/** The guards and writes that apply a change. Its events are added later, since they depend on who watches. */
export function encodeChange(change: Change, claim: Claim | undefined): Commit {
  const commit = new Commit();
  if (claim) commit.guard('claim', claimGuard(claim));
  for (const revision of change.runs.values()) encodeRun(commit, revision);
  for (const revision of change.sessions.values()) encodeSession(commit, revision);
  for (const effect of change.effects) encodeEffect(commit, effect, change, claim);
  encodeUsage(commit, change);
  commit.closeSums();
  encodeBudgetWatches(commit, change);
  encodeMoves(commit, change);
  encodeTimeline(commit, change);
  return commit;
}
