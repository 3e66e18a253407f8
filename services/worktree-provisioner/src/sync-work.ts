import { mkdir } from 'node:fs/promises';
import { dirname } from 'node:path';
import { diffFile, type ServiceContext, writeFileAtomically } from '@brood/service';
import { finishSaving, isFinal, messageOf, type WorktreeReport } from '@brood/shared';
import type { Claim } from '@brood/store';
import { checkoutOf, loadGit } from './checkouts.ts';
import { listSome, type Worktree } from './git/worktree.ts';

const BRANCH_HELD_MESSAGES = {
  'checked-out': 'The branch is checked out, so it was not moved to the head.',
  'moved-by-user': 'The branch has other commits on it, so it was not moved to the head.',
};

const joinSentences = (...sentences: (string | undefined)[]) => sentences.filter(Boolean).join(' ') || undefined;

/** Brings a checkout's commits to its branch, and leaves its diff where the gateway can read it. */
export async function syncAndReport({ dataDir }: ServiceContext, checkout: Worktree): Promise<WorktreeReport> {
  const { path, branch, base } = checkout;
  const { syncWorktree, diffWorktree } = await loadGit();
  try {
    const { head, diffstat, branchHeld, uncaptured } = await syncWorktree(checkout);
    const file = diffFile(dataDir, path);
    await mkdir(dirname(file), { recursive: true });
    await writeFileAtomically(
      file,
      JSON.stringify(diffstat.files > 0 ? await diffWorktree(checkout) : { patch: '', truncated: false }),
    );
    const error = joinSentences(
      branchHeld && BRANCH_HELD_MESSAGES[branchHeld],
      uncaptured &&
        `What is in these submodules or nested repositories is only in the checkout: ${listSome(uncaptured)}.`,
      checkout.shortfall,
    );
    return { path, branch, base, head, diffstat, error };
  } catch (error) {
    return { path, branch, base, error: messageOf(error) };
  }
}

/** Syncs the branch after a turn that did not end its run. */
export async function syncWork(context: ServiceContext, sessionKey: string): Promise<void> {
  const session = await context.store.records.session(sessionKey);
  const checkout = session?.worktree?.status === 'ready' && checkoutOf(session);
  if (checkout) await syncAndReport(context, checkout);
}

/** Brings an ended run's commits to its branch, and only then lets its result go out. */
export async function saveWork(context: ServiceContext, runId: string, claim: Claim): Promise<void> {
  const { store } = context;
  const ended = await store.records.run(runId);
  if (!ended || isFinal(ended)) return;
  const session = await store.records.session(ended.spec.sessionKey);
  const checkout = checkoutOf(session);
  const synced = checkout && (await syncAndReport(context, checkout));
  const report = synced && { ...synced, error: joinSentences(session?.placement?.warning, synced.error) };
  await store.transact(async (change) => {
    const run = await store.records.run(runId);
    if (run) finishSaving(change, run, report);
  }, claim);
}
