// Raising a request to a person and waiting for its outcome, whatever its kind.
import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  type ApprovalAudience,
  type ApprovalDraft,
  expireApprovals,
  ifHistoryUnavailable,
  openApprovals,
  park,
  type Run,
  treeIdOf,
} from '@brood/shared';
import type { Turn } from '../../turn/turn.ts';
import { waitUntimed } from '../../turn/waits.ts';

/** How soon a turn that must wait in place notices a decision. */
export const POLL_MS = 250;
/** 132 bits of the hash. */
const SUBJECT_CHARS = 22;

/** What "allow for this tree" covers. It never covers a run of another principal. */
export const subjectOf = ({ spec }: Run, ...parts: unknown[]): string =>
  createHash('sha256')
    .update(JSON.stringify([spec.authority.principal.id, parts]))
    .digest('base64url')
    .slice(0, SUBJECT_CHARS);

/** Leaves out the requests that a person has allowed for the whole tree. */
export async function notAllowedForTree({ run, store }: Turn, drafts: ApprovalDraft[]): Promise<ApprovalDraft[]> {
  if (!drafts.some(({ subject }) => subject)) return drafts;
  // Asking again is better than waiting for the database.
  const top = await store.records.summary(treeIdOf(run)).catch(ifHistoryUnavailable(undefined));
  return drafts.filter(({ subject }) => !subject || !top?.progress.allowedForTree?.includes(subject));
}

export async function audienceOf({ run, session, store, executor }: Turn): Promise<ApprovalAudience> {
  const ids = [...new Set([treeIdOf(run), ...run.spec.lineage])].filter((id) => id !== run.id);
  const hasChannels = Object.keys(executor.config.channels).length > 0;
  const [above, sessions] = await Promise.all([
    store.records.runs(ids),
    hasChannels ? store.records.sessions(session.ancestors) : [],
  ]);
  return { above, inChannel: [...sessions, session].findLast(({ conversation }) => conversation) };
}

/** Records the requests with the turn's next commit. */
export async function raiseApprovals(turn: Turn, drafts: ApprovalDraft[]): Promise<void> {
  if (drafts.length === 0) return;
  const audience = await audienceOf(turn);
  turn.apply((change, _, run) => openApprovals(change, run, drafts, audience));
}

async function waitInPlace(turn: Turn): Promise<void> {
  const { store, run } = turn;
  await waitUntimed(turn, async (signal) => {
    for (let deadline = run.progress.approvalDeadline; deadline !== undefined && store.now() < deadline; ) {
      await sleep(POLL_MS, undefined, { signal });
      deadline = (await store.records.summary(run.id))?.progress.approvalDeadline;
    }
  });
  await turn.reload();
}

/**
 * Waits until none of the run's requests is pending. Resolves to false if it has parked the run instead, which it does
 * unless the turn has something that cannot move to another executor.
 */
export async function awaitApprovals(turn: Turn, { inPlace = turn.hasLiveProcesses } = {}): Promise<boolean> {
  while (turn.run.progress.approvalDeadline !== undefined) {
    turn.signal.throwIfAborted();
    turn.apply((change, session, run) => {
      expireApprovals(change, run);
      // A decision may have come since the run was read, in which case this step is taken again.
      const deadline = change.run(run).progress.approvalDeadline;
      if (deadline !== undefined && !inPlace) park(change, session, run, { for: 'approval', deadline }, deadline);
    });
    await turn.flush();
    if (!turn.running) return false;
    if (turn.run.progress.approvalDeadline !== undefined) await waitInPlace(turn);
  }
  return true;
}
