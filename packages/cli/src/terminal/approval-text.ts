// A request's list entry and outcome at a terminal, and what a person types in answer.
import type { ApprovalView, Decision } from '@brood/client';
import { bodyOf, headingOf, whoAsks } from '@brood/shared/approval-wording';
import { describeCall, textFields } from './describe-call.ts';
import { localTime, paint, shortId } from './format.ts';
import { oneLine } from './text.ts';

const GIST_CHARS = 200;

/** What a person has written, as an answer or a denial. A number stands for that choice, unless it is a choice itself. */
export function writtenDecision(approval: ApprovalView, text: string): Decision {
  if (approval.kind !== 'question' || !text) return { decision: 'deny', message: text || undefined };
  const { choices = [] } = approval;
  const numbered = /^\d+$/.test(text) && !choices.includes(text) ? choices[Number(text) - 1] : undefined;
  return { answer: numbered ?? text };
}

const OUTCOMES = {
  pending: 'Settled elsewhere',
  allowed: 'Allowed',
  denied: 'Denied',
  answered: 'Answered',
  expired: 'Not decided in time',
  withdrawn: 'No longer asked',
} satisfies Record<ApprovalView['status'], string>;

function gistOf(approval: ApprovalView): string {
  if (approval.kind === 'question') return approval.question.slice(0, GIST_CHARS);
  const call = { name: approval.tool, arguments: JSON.stringify(approval.args ?? {}) };
  if (approval.kind === 'tool') return describeCall(call);
  const { host, title } = textFields(call.arguments);
  return (host ?? title ?? approval.tool).slice(0, GIST_CHARS);
}

/** One line on what became of it. */
export function outcomeOf(approval: ApprovalView, { elsewhere }: { elsewhere: boolean }): string {
  const { status, scope, decidedBy, answer, message } = approval;
  const what = gistOf(approval);
  const how = `${scope === 'tree' ? ' for this tree' : ''}${elsewhere && decidedBy ? ` by ${decidedBy}` : ''}`;
  const said = status === 'withdrawn' ? undefined : (answer ?? message);
  return oneLine(`${OUTCOMES[status]}${how} (${whoAsks(approval)}): ${what}${said ? ` → ${said}` : ''}`);
}

/** All of it, with what to type if it is pending, for a list that is only printed. */
export function describeApproval(approval: ApprovalView): string {
  const id = approval.id.replace(approval.runId, shortId(approval.runId));
  const offered = approval.kind === 'question' ? approval.choices?.map((choice) => `- ${oneLine(choice)}`) : undefined;
  const body = [bodyOf(approval), ...(offered ?? [])].join('\n').replace(/^/gm, '  ');
  const commands =
    approval.kind === 'question'
      ? `brood answer ${id} TEXT`
      : `brood approve ${id}, or with --tree for ${approval.covers}`;
  const last =
    approval.status === 'pending'
      ? `${commands}; brood deny ${id} [MESSAGE]`
      : `${localTime(approval.decidedAt ?? 0)}  ${outcomeOf(approval, { elsewhere: true })}`;
  return `${paint('bold', id)}  ${headingOf(approval)}\n${body}\n${paint('dim', last)}`;
}
