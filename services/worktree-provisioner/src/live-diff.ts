// Reads a worktree's changes while a run is at work in it. It changes neither the checkout nor its branch.
import type { ServiceContext } from '@brood/service';
import { LIVE_DIFF_FILE, type LiveDiff, messageOf, putFile } from '@brood/shared';
import type { Claim } from '@brood/store';
import { checkoutOf, loadGit } from './checkouts.ts';

export async function writeLiveDiff({ store }: ServiceContext, sessionKey: string, claim: Claim): Promise<void> {
  const at = store.now();
  const checkout = checkoutOf(await store.records.session(sessionKey));
  if (!checkout) return;
  const live = await (await loadGit()).diffWorktree(checkout).then(
    (diff): LiveDiff => ({ at, diff }),
    (error): LiveDiff => ({ at, error: `Its checkout could not be read. ${messageOf(error)}` }),
  );
  await store.reviseSession(sessionKey, claim, (change, session) =>
    putFile(change, session, LIVE_DIFF_FILE, JSON.stringify(live)),
  );
}
