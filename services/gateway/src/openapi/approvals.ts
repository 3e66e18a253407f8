import { APPROVAL_STATUSES, type ApprovalView, type ChainLink } from '@brood/shared';
import { z } from 'zod';
import { named, nextCursor, type Responses, type ShapeOf, text, time } from './common.ts';

const link = {
  runId: text,
  sessionKey: text.optional(),
  agentId: text.optional(),
  label: text.optional(),
  task: text.optional().describe('Its beginning'),
} satisfies ShapeOf<ChainLink>;

const common = {
  id: text,
  status: z.enum(APPROVAL_STATUSES),
  runId: text.describe('The run that asks'),
  sessionKey: text,
  treeId: text,
  principal: text,
  via: text.optional().describe('Who started the run for that principal, if anyone did'),
  needsOperator: z
    .literal(true)
    .optional()
    .describe("The run is a guest's, and the guest may deny this but not allow it"),
  chain: z.array(z.object(link)).describe('The runs that led to it, from the first to the one that asks'),
  createdAt: time,
  expiresAt: time,
  decidedAt: time.optional(),
  decidedBy: text.optional(),
  scope: z.enum(['once', 'tree']).optional(),
  message: text.optional(),
  answer: text.optional(),
};

const kinds = {
  tool: {
    ...common,
    kind: z
      .enum(['tool', 'harness', 'host'])
      .describe("A call of Brood's tools, a call of a harness's own, or a host that the sandbox does not allow"),
    tool: text,
    args: z
      .unknown()
      .optional()
      .describe('Exactly what the tool will be called with, or the `host` and what wants to reach it'),
    argsOmitted: z.literal(true).optional().describe('It is settled, and its arguments are now only in the transcript'),
    reason: text,
    covers: text.describe('What allowing it for the tree would allow'),
  },
  question: { ...common, kind: z.literal('question'), question: text, choices: z.array(text).optional() },
} satisfies {
  tool: ShapeOf<Exclude<ApprovalView, { kind: 'question' }>>;
  question: ShapeOf<Extract<ApprovalView, { kind: 'question' }>>;
};

export const approvalKinds = Object.values(kinds).map((shape) => z.object(shape));
const approval = named('Approval', z.union(approvalKinds));
const total = z.int().optional().describe('How many are pending, on all pages. Only a list without filters has it');
const approvalPage = named('ApprovalPage', z.object({ approvals: z.array(approval), nextCursor, total }));

export const APPROVAL_RESPONSES: Responses = {
  'get /v1/approvals': approvalPage,
  'get /v1/approvals/:id': approval,
  'post /v1/approvals/:id': approval,
};
