// How a request to a person is raised and how it ends. Both are writes to the run, so its version orders them against
// each other, and against a cancel.
import { approvalView } from '../api/approvals.ts';
import { ASK_USER } from '../config/tool-names.ts';
import { mayRead } from '../policy/access.ts';
import { type Approval, type ApprovalOutcome, isMidCall, pendingApprovals } from '../records/approval.ts';
import type { Run } from '../records/run.ts';
import type { Session } from '../records/session.ts';
import { forbidden } from '../refusal.ts';
import { sendToChannel, sendToRequester } from './announcements.ts';
import type { Change } from './change.ts';

/** The run's record is rewritten at every step, so only this much of the arguments of settled requests stays in it. */
const KEPT_ARGS_CHARS = 64_000;

function withoutOldArgs(approvals: Approval[]): Approval[] {
  let room = KEPT_ARGS_CHARS;
  const trimmed = approvals.toReversed().map((approval): Approval => {
    const { request, outcome } = approval;
    if (!outcome || request.kind === 'question' || request.argsOmitted) return approval;
    const { length } = JSON.stringify(request.args);
    if (length > room) return { ...approval, request: { ...request, args: undefined, argsOmitted: true } };
    room -= length;
    return approval;
  });
  return trimmed.reverse();
}

function saveApprovals(change: Change, run: Run, approvals: Approval[]): Run {
  const deadlines = approvals.flatMap(({ outcome, expiresAt }) => (outcome ? [] : expiresAt));
  const approvalDeadline = deadlines.length > 0 ? Math.min(...deadlines) : undefined;
  const progress = { ...change.run(run).progress, approvals: withoutOldArgs(approvals), approvalDeadline };
  return change.saveRun(run, { progress });
}

export type ApprovalDraft = Pick<Approval, 'request' | 'call' | 'checkAttempt' | 'subject' | 'guestMayAllow'>;

/** Whom a request concerns, beside the run that asks. */
export interface ApprovalAudience {
  /** The runs above it, first to last. */
  above: Run[];
  /** The session whose channel is told. */
  inChannel?: Session;
}

/** Records the requests, and sends them to the nearest `deliverTo` at or above the run, and to its channel. */
export function openApprovals(change: Change, run: Run, drafts: ApprovalDraft[], audience: ApprovalAudience): void {
  const { approvals: earlier = [] } = change.run(run).progress;
  const createdAt = change.now;
  const expiresAt = createdAt + change.config.tools.approvals.timeoutSeconds * 1000;
  const opened = drafts.map((draft, index) => ({ ...draft, number: earlier.length + index + 1, createdAt, expiresAt }));
  const saved = saveApprovals(change, run, [...earlier, ...opened]);
  const readable = audience.above.filter((other) => mayRead(run.spec.authority.principal, other));
  const recipient = [...audience.above, run].findLast(
    ({ spec: { requester, authority } }) =>
      requester.kind === 'outside' && requester.deliverTo && mayRead(authority.principal, run),
  )?.spec.requester;
  for (const approval of opened) {
    const view = approvalView(saved, approval, readable);
    change.add({ type: 'approval', run: saved, view });
    if (recipient?.kind === 'outside') sendToRequester(change, recipient, { type: 'approval', body: { ...view } });
    if (audience.inChannel) sendToChannel(change, audience.inChannel, 'approval', { ...view });
  }
}

export type ApprovalVerdict = Omit<ApprovalOutcome, 'decidedAt'>;

/** Gives an outcome to those of the run's pending requests that `which` picks. Whoever calls it wakes the run. */
export function settleApprovals(
  change: Change,
  run: Run,
  outcome: ApprovalVerdict,
  which = (_: Approval) => true,
): Approval[] {
  const current = change.run(run);
  const chosen = pendingApprovals(current).filter(which);
  if (chosen.length === 0) return [];
  const settled = (approval: Approval): Approval => ({ ...approval, outcome: { ...outcome, decidedAt: change.now } });
  const all = current.progress.approvals ?? [];
  const saved = saveApprovals(
    change,
    run,
    all.map((approval) => (chosen.includes(approval) ? settled(approval) : approval)),
  );
  for (const approval of chosen)
    change.add({ type: 'approval', run: saved, view: approvalView(saved, settled(approval)) });
  return chosen;
}

export function expireApprovals(change: Change, run: Run): void {
  settleApprovals(change, run, { status: 'expired' }, ({ expiresAt }) => expiresAt <= change.now);
}

/** Withdraws requests whose harness, command or download has ended. */
export function withdrawMidCall(change: Change, run: Run, which = isMidCall): Approval[] {
  return settleApprovals(change, run, { status: 'withdrawn', message: 'What asked for it has ended.' }, which);
}

/** Withdraws what a run that is ending still asks, and records that those calls were not made. */
export function withdrawAtEnd(change: Change, { transcriptId }: Session, run: Run, { unmarked = false }): void {
  const withdrawn = settleApprovals(change, run, { status: 'withdrawn', message: 'Its run ended.' });
  const error = 'The run was stopped while this call waited for a person. It was not made.';
  const text = JSON.stringify(forbidden('approval_withdrawn', error));
  const results = withdrawn.flatMap(({ call, request }) =>
    call
      ? { call: call.index, name: request.kind === 'tool' ? request.tool : ASK_USER, text, isError: true as const }
      : [],
  );
  if (results.length === 0 || unmarked) return;
  change.add({ type: 'append', run, transcriptId, entry: { role: 'tool', results, runId: run.id, at: change.now } });
}
