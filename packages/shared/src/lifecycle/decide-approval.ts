// A person's decision on a request.

import type { z } from 'zod';
import type { decisionSchema } from '../api/approvals.ts';
import type { Approval } from '../records/approval.ts';
import type { Run } from '../records/run.ts';
import type { Session } from '../records/session.ts';
import { invalid, refuse } from '../refusal.ts';
import { type ApprovalVerdict, settleApprovals } from './approvals.ts';
import type { Change } from './change.ts';
import { updateProgress } from './turn-steps.ts';
import { wakeIfDecided } from './waits.ts';

/** The tree's first run lists them, and is rewritten at every step. A request that drops out is simply asked again. */
const MAX_ALLOWED_FOR_TREE = 200;

function verdictOn(
  { request }: Approval,
  { decision, scope, message, answer }: z.infer<typeof decisionSchema>,
): ApprovalVerdict {
  if (decision === 'deny') return { status: 'denied', message: message || undefined };
  if (request.kind === 'question')
    return answer === undefined
      ? refuse(invalid('invalid_request', 'answer: this is a question, which takes an answer, or the decision "deny".'))
      : { status: 'answered', answer };
  if (!decision) refuse(invalid('invalid_request', 'decision: this is not a question. Give "allow" or "deny".'));
  return { status: 'allowed', scope: scope ?? 'once', message: message || undefined };
}

export function refuseIfSettled({ outcome, expiresAt }: Approval, now: number): void {
  if (!outcome && now < expiresAt) return;
  const { status = 'expired', decidedBy, message } = outcome ?? {};
  const error = decidedBy
    ? `It has already been ${status} by ${decidedBy}.`
    : status === 'expired'
      ? 'It has expired, as nobody decided in time.'
      : `It has been withdrawn. ${message}`;
  refuse(invalid('already_decided', error));
}

export interface Decided {
  session: Session;
  run: Run;
  approval: Approval;
  /** The first run of its tree, unless that has been deleted. */
  top: Run | undefined;
}

export function decideApproval(
  change: Change,
  { session, run, approval, top }: Decided,
  decision: z.infer<typeof decisionSchema>,
  decidedBy: string,
): void {
  const verdict = { ...verdictOn(approval, decision), decidedBy };
  const { subject, number } = approval;
  if (verdict.scope === 'tree') {
    if (!top || !subject)
      refuse(invalid('invalid_request', 'scope: the first run of its tree has been deleted, so allow it once.'));
    const others = change.run(top).progress.allowedForTree?.filter((one) => one !== subject) ?? [];
    updateProgress(change, top, { allowedForTree: [...others, subject].slice(-MAX_ALLOWED_FOR_TREE) });
  }
  settleApprovals(change, run, verdict, (one) => one.number === number);
  wakeIfDecided(change, session, run);
}

/** Applies a decision for the whole tree to the requests with the same subject that another of its runs has pending. */
export function allowMatchingRequests(
  change: Change,
  session: Session,
  run: Run,
  { subject, outcome }: Approval,
): void {
  const isMatch = (other: Approval) => other.subject === subject && change.now < other.expiresAt;
  const verdict = { status: 'allowed', scope: 'tree', decidedBy: outcome?.decidedBy } as const;
  if (settleApprovals(change, run, verdict, isMatch).length > 0) wakeIfDecided(change, session, run);
}
