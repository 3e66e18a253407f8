// How a request for approval, or a question, is put to a person at a terminal.
import type { ApprovalView, Decision } from '@brood/client';
import { exactly } from '@brood/shared/invisible';
import { describeCall, textFields } from './describe-call.ts';
import { paint, shortId } from './format.ts';
import { oneLine, printable } from './text.ts';

const NAME_CHARS = 40;
const GIST_CHARS = 200;

function nameOf({ label, task, runId }: ApprovalView['chain'][number]): string {
  const characters = [...oneLine(label ?? task ?? runId)];
  return characters.length > NAME_CHARS ? `${characters.slice(0, NAME_CHARS - 1).join('')}…` : characters.join('');
}

/** The runs below the first that led to it, or else the agent. */
const whoAsks = ({ chain }: ApprovalView): string =>
  chain.slice(1).map(nameOf).join(' › ') || `The agent ${oneLine(chain[0]?.agentId ?? '')}`.trim();

/** A harness names the kind of its tool, which is mostly a verb. */
const harnessDeed = (kind: string): string =>
  ({ execute: 'run a command', switch_mode: 'change its mode', other: 'use a tool' })[kind] ?? oneLine(kind);

export function headingOf(approval: ApprovalView): string {
  if (approval.kind === 'question') return `${whoAsks(approval)} asks:`;
  if (approval.kind === 'host') return `${whoAsks(approval)} wants to reach a host that is not allowed:`;
  if (approval.kind === 'harness') return `${whoAsks(approval)}, a harness, asks to ${harnessDeed(approval.tool)}:`;
  return `${whoAsks(approval)} wants to ${approval.tool === 'exec' ? 'run' : `call ${oneLine(approval.tool)}`}:`;
}

/** All of the question, or of the arguments. */
export function bodyOf(approval: ApprovalView): string {
  if (approval.kind === 'question') return printable(approval.question).trim();
  const { args, tool } = approval;
  if (typeof args !== 'object' || args === null) return exactly(JSON.stringify(args) ?? '');
  const fields = Object.entries(args).map(([name, value]) => {
    const text = exactly(typeof value === 'string' ? value : JSON.stringify(value, null, 2));
    const lead =
      approval.kind === 'tool' && tool === 'exec' && name === 'command'
        ? '$ '
        : `${exactly(name).replaceAll('\n', '\\n')}: `;
    // Further lines are indented, so that a value cannot pass for another argument.
    return lead + text.replaceAll('\n', '\n  ');
  });
  return fields.join('\n') || '(no arguments)';
}

/** Why a call is asked about, and how much more than it one of the choices allows. */
export function termsOf(approval: ApprovalView): string | undefined {
  if (approval.kind === 'question') return undefined;
  const who = approval.needsOperator ? ' Only an operator can allow it.' : '';
  return oneLine(`${approval.reason} "For this tree" allows ${approval.covers}.${who}`);
}

export interface Choice {
  label: string;
  /** Absent where the person goes on to write a message, or an answer of their own. */
  decision?: Decision;
}

export function choicesOf(approval: ApprovalView): Choice[] {
  if (approval.kind === 'question') {
    const given = (approval.choices ?? []).map((answer) => ({ label: oneLine(answer), decision: { answer } }));
    return [...given, { label: 'Write an answer' }, { label: 'Do not answer', decision: { decision: 'deny' } }];
  }
  return [
    { label: approval.kind === 'host' ? 'Allow for this run' : 'Allow once', decision: { decision: 'allow' } },
    { label: 'Allow for this tree', decision: { decision: 'allow', scope: 'tree' } },
    { label: 'Deny, with a message' },
  ];
}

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
      : `${new Date(approval.decidedAt ?? 0).toLocaleString('sv')}  ${outcomeOf(approval, { elsewhere: true })}`;
  return `${paint('bold', id)}  ${headingOf(approval)}\n${body}\n${paint('dim', last)}`;
}
