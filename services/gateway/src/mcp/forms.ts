// A request to a person as an elicitation's form, and the filled form as a decision.
import { type ApprovalView, type Decision, Refused } from '@brood/shared';
import { bodyOf, choicesOf, headingOf, termsOf } from '@brood/shared/approval-wording';
import type { ElicitRequestFormParams } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { askAdmission, freshKey } from '../admission.ts';
import type { RequestContext } from '../route.ts';

/** A dialog shows no more, and nobody should allow what they could not read. */
const MAX_MESSAGE_CHARS = 10_000;

const text = z.string().trim().optional();
const answerSchema = z.object({
  action: z.enum(['accept', 'decline', 'cancel']),
  content: z.object({ decision: text, message: text, choice: z.string().optional(), answer: text }).nullish(),
});

/** Clients of 2025-06-18 name no modes, and have only forms. */
export function showsForms(capabilities: unknown): boolean {
  const { elicitation } = (capabilities ?? {}) as { elicitation?: { form?: object; url?: object } };
  return Boolean(elicitation && (elicitation.form || !elicitation.url));
}

const formTextOf = (approval: ApprovalView): string =>
  [headingOf(approval), bodyOf(approval), termsOf(approval)].filter(Boolean).join('\n\n');

/** A guest is not asked what only an operator can allow. */
export const fitsForm = (approval: ApprovalView): boolean =>
  !approval.needsOperator && formTextOf(approval).length <= MAX_MESSAGE_CHARS;

/** No field has a default, so a client that accepts forms unread decides nothing. */
function schemaOf(approval: ApprovalView): ElicitRequestFormParams['requestedSchema'] {
  if (approval.kind !== 'question') {
    const decision = {
      type: 'string',
      title: 'Decision',
      enum: choicesOf(approval).map(({ label }) => label),
    } as const;
    const message = { type: 'string', title: 'Message, if you deny' } as const;
    return { type: 'object', properties: { decision, message }, required: ['decision'] };
  }
  if (!approval.choices)
    return { type: 'object', properties: { answer: { type: 'string', title: 'Your answer' } }, required: ['answer'] };
  const choice = { type: 'string', title: 'Your choice', enum: approval.choices } as const;
  return { type: 'object', properties: { choice, answer: { type: 'string', title: 'Or another answer' } } };
}

export const formFor = (approval: ApprovalView): ElicitRequestFormParams => ({
  message: formTextOf(approval),
  requestedSchema: schemaOf(approval),
});

function decisionIn(approval: ApprovalView, { action, content }: z.infer<typeof answerSchema>): Decision | undefined {
  if (action !== 'accept') return action === 'decline' ? { decision: 'deny' } : undefined;
  if (approval.kind === 'question') {
    const answer = content?.answer || content?.choice;
    return answer ? { answer } : undefined;
  }
  const choice = choicesOf(approval).find(({ label }) => label === content?.decision);
  return choice && (choice.decision ?? { decision: 'deny', message: content?.message });
}

/** Decides as the caller's token. A form that was closed, or whose decision is refused, changes nothing. */
export async function decideByForm(ctx: RequestContext, approvalId: string, result: unknown): Promise<void> {
  const { store, principal } = ctx;
  const answer = answerSchema.safeParse(result).data;
  const found = answer && (await store.approvals.find(approvalId));
  const [approval] = found ? await store.approvals.views(principal, [found]) : [];
  const body = answer && approval && decisionIn(approval, answer);
  if (!body) return;
  await askAdmission(ctx, { type: 'decide', approvalId, body }, freshKey()).catch((error) => {
    if (!(error instanceof Refused)) throw error;
  });
}
