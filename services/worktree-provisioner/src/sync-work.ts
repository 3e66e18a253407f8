import { FULL_DISK_WAIT_MS, isDiskFull, type ServiceContext } from '@brood/service';
import {
  abridge,
  controllersOf,
  DIFF_FILE,
  finishSaving,
  isEnded,
  isFinal,
  messageOf,
  putFile,
  type Run,
  scheduleFirstTurn,
  type WorktreeReport,
} from '@brood/shared';
import type { Claim } from '@brood/store';
import { checkoutOf, loadGit } from './checkouts.ts';
import type { SyncResult, Worktree } from './git/index.ts';
import { joinSentences, reportOf } from './worktree-report.ts';

/** What git's own tools show of a commit's subject. */
const MAX_SUBJECT_CHARS = 72;

/** Leaves a checkout's diff where the gateway and a parent can read it. */
async function writeDiff({ store }: ServiceContext, checkout: Worktree, { diffstat }: SyncResult): Promise<void> {
  const diff = diffstat.files > 0 ? await (await loadGit()).diffWorktree(checkout) : { patch: '', truncated: false };
  await store.transact(async (change) => {
    const owner = await store.indexes.ownerOfWorktree([checkout.path]);
    if (owner && !owner.remainsOf) putFile(change, owner, DIFF_FILE, JSON.stringify(diff));
  });
}

/** Brings a checkout's commits to its branch. A failure is left for the save at the end of a run to report. */
export async function syncBranch(context: ServiceContext, checkout: Worktree): Promise<void> {
  try {
    await writeDiff(context, checkout, await (await loadGit()).syncWorktree(checkout));
  } catch (error) {
    context.log.warn({ path: checkout.path }, `a worktree's branch was not brought up to date: ${messageOf(error)}`);
  }
}

async function deliver(context: ServiceContext, checkout: Worktree, run: Run | undefined): Promise<WorktreeReport> {
  const { path, branch, base } = checkout;
  const title = (run?.spec.label ?? run?.spec.task)?.trim().split(/[\r\n]/)[0] || `Work on ${branch}`;
  const mayWait = run && isEnded(run.state) && context.store.now() < run.state.endedAt + FULL_DISK_WAIT_MS;
  // A disk that was full may have room again by the time that it is asked, hence a second attempt.
  for (let attempt = 1; ; attempt++) {
    let report: WorktreeReport;
    try {
      const delivery = await (await loadGit()).deliverWorktree(checkout, abridge(title, MAX_SUBJECT_CHARS));
      await writeDiff(context, checkout, delivery);
      report = reportOf(checkout, delivery);
      if (!delivery.commitError) return report;
    } catch (error) {
      report = { path, branch, base, error: `Its work may not be on the branch. ${messageOf(error)}` };
    }
    // A work item that throws is tried again.
    if (mayWait && (await isDiskFull(path, checkout.gitDir))) throw new Error(`the disk is full. ${report.error}`);
    if (attempt === 2) return report;
  }
}

/** Has the worktrees that these sessions work in see the branch, if they are of the same repository. */
async function showBranch({ store, log }: ServiceContext, { gitDir }: Worktree, sessionKeys: string[]): Promise<void> {
  const read = (keys: string[]) => Promise.all([...new Set(keys)].map((key) => store.records.session(key)));
  const owners = await read((await read(sessionKeys)).flatMap((session) => session?.place?.worktreeOf ?? []));
  for (const checkout of owners.map(checkoutOf)) {
    if (checkout?.gitDir !== gitDir) continue;
    await (await loadGit())
      .refreshSourceRefs(checkout)
      .catch((error) => log.warn({ path: checkout.path }, `a worktree's refs are out of date: ${messageOf(error)}`));
  }
}

/** Syncs the branch and the checkout's refs: after a turn that did not end its run, a helper's run, or a message. */
export async function syncWork(context: ServiceContext, sessionKey: string, claim: Claim): Promise<void> {
  const session = await context.store.records.session(sessionKey);
  const checkout = session?.worktree?.status === 'ready' && checkoutOf(session);
  if (!checkout) return;
  // A helper has outlived the owner's run, so no later save would commit its work.
  const isOrphaned = session.open.length === 0 && !session.savingRunId && !session.placement;
  await (isOrphaned ? deliver(context, checkout, undefined) : syncBranch(context, checkout));
  await showBranch(context, checkout, [sessionKey, ...session.ancestors]);
  if (!session.hasStaleRefs) return;
  await context.store.reviseSession(sessionKey, claim, (change, latest) => {
    if (!latest.hasStaleRefs) return;
    change.saveSession(latest, { hasStaleRefs: undefined });
    scheduleFirstTurn(change, latest);
  });
}

/** Brings all of an ended run's work to its branch, and only then lets its result go out. */
export async function saveWork(context: ServiceContext, runId: string, claim: Claim): Promise<void> {
  const { store } = context;
  const ended = await store.records.run(runId);
  if (!ended || !isEnded(ended.state) || isFinal(ended)) return;
  const { sessionKey } = ended.spec;
  const { checkoutPath } = ended.state;
  // The path also finds the checkout of a session that has been deleted.
  const owner = await (checkoutPath
    ? store.indexes.ownerOfWorktree([checkoutPath])
    : store.records.session(sessionKey));
  const checkout = checkoutOf(owner);
  let report: WorktreeReport | undefined;
  // One that never started has no work, and another run may be in the middle of its own.
  if (checkout && (ended.progress.startedAt !== undefined || owner?.savingRunId === runId)) {
    report = await deliver(context, checkout, ended);
    report.error = joinSentences(owner?.placement?.warning, report.error);
    await showBranch(context, checkout, [sessionKey, ...controllersOf(ended)]);
  }
  await store.transact(async (change) => {
    const [run, session] = await Promise.all([store.records.run(runId), store.records.session(sessionKey)]);
    if (run) finishSaving(change, session, run, report);
  }, claim);
}
