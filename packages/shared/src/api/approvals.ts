// Approvals and questions as the outside sees and decides them.
import { z } from 'zod';
import { LIMITS } from '../limits.ts';
import { isTenant } from '../policy/grants.ts';
import {
  APPROVAL_STATUSES,
  type Approval,
  type ApprovalOutcome,
  type ApprovalRequest,
  approvalId,
} from '../records/approval.ts';
import type { Principal } from '../records/authority.ts';
import { type Run, treeIdOf } from '../records/run.ts';
import { abridge } from '../text.ts';
import { runIdSchema, sessionKeySchema } from './requests.ts';

const TASK_PREVIEW_CHARS = 200;

const forModel = z.string().trim().min(1).max(LIMITS.announcedChars);

export const decisionSchema = z
  .strictObject({
    decision: z.enum(['allow', 'deny']).optional().describe('A question can be denied, but not allowed.'),
    scope: z
      .enum(['once', 'tree'])
      .optional()
      .describe('With allow. `tree` also allows the same request from any run of this tree. Default: once.'),
    message: z.string().trim().max(LIMITS.announcedChars).optional().describe('The model reads it with a denial.'),
    answer: forModel.optional().describe('For a question: one of its choices, or any other text.'),
  })
  .refine(
    ({ decision, answer }) => (decision === undefined) !== (answer === undefined),
    'takes a decision or an answer',
  )
  .refine(({ decision, scope }) => scope === undefined || decision === 'allow', 'takes a scope only with allow');

export type Decision =
  | { decision: 'allow'; scope?: 'once' | 'tree'; message?: string }
  | { decision: 'deny'; message?: string }
  | { answer: string };

export const approvalFiltersSchema = z.strictObject({
  runId: runIdSchema.optional().describe('Only those that this run has asked.'),
  treeId: runIdSchema.optional(),
  sessionKey: sessionKeySchema.optional().describe('Only those from this session and the sessions below it.'),
  status: z
    .enum([...APPROVAL_STATUSES, 'all'])
    .optional()
    .describe('Default: pending. Any other needs a runId.'),
});
export type ApprovalFilters = z.infer<typeof approvalFiltersSchema>;

/** A run on the way to a request. One that has been deleted, or that the reader may not see, has only its id. */
export interface ChainLink {
  runId: string;
  sessionKey?: string;
  agentId?: string;
  label?: string;
  /** Its beginning. */
  task?: string;
}

export type ApprovalView = ApprovalRequest &
  Partial<Omit<ApprovalOutcome, 'status'>> & {
    id: string;
    status: (typeof APPROVAL_STATUSES)[number];
    /** The run that asks. */
    runId: string;
    sessionKey: string;
    treeId: string;
    principal: string;
    /** Who started the run for that principal, if anyone did. It may decide too. */
    via?: string;
    /** The run is a guest's, and the guest may deny this but not allow it. */
    needsOperator?: true;
    /** The runs that led to it, from the first to the one that asks. */
    chain: ChainLink[];
    createdAt: number;
    expiresAt: number;
  };

export interface ApprovalPage {
  approvals: ApprovalView[];
  nextCursor?: string;
  /** How many are pending, on all pages. A list that is narrowed to a run, a tree or a session does not say. */
  total?: number;
}

/** A guest controls its runs, but cannot allow what the operator has put under `ask`. */
export const isBarredFromAllowing = (principal: Principal, { request, guestMayAllow }: Approval): boolean =>
  request.kind !== 'question' && !guestMayAllow && isTenant(principal);

function linkOf({ id, spec: { sessionKey, agentId, label, taskName, task } }: Run): ChainLink {
  return { runId: id, sessionKey, agentId, label: label ?? taskName, task: abridge(task, TASK_PREVIEW_CHARS) };
}

/** `above` has the runs of its lineage that are at hand. */
export function approvalView(run: Run, approval: Approval, above: readonly Run[] = []): ApprovalView {
  const { sessionKey, lineage, authority } = run.spec;
  const { request, outcome, createdAt, expiresAt } = approval;
  const links = lineage.map((runId) => {
    const known = above.find(({ id }) => id === runId);
    return known ? linkOf(known) : { runId };
  });
  return {
    id: approvalId(run.id, approval),
    ...request,
    status: 'pending',
    ...outcome,
    runId: run.id,
    sessionKey,
    treeId: treeIdOf(run),
    principal: authority.principal.id,
    via: authority.principal.via,
    needsOperator: isBarredFromAllowing(authority.principal, approval) || undefined,
    chain: [...links, linkOf(run)],
    createdAt,
    expiresAt,
  };
}
