// How a request is put to a person in plain text: at a terminal, or in an MCP client's form.
import { exactly } from '../invisible.ts';
import { oneLine, printable } from '../printable.ts';
import type { ApprovalView, Decision } from './approvals.ts';

const NAME_CHARS = 40;

function nameOf({ label, task, runId }: ApprovalView['chain'][number]): string {
  const characters = [...oneLine(label ?? task ?? runId)];
  return characters.length > NAME_CHARS ? `${characters.slice(0, NAME_CHARS - 1).join('')}…` : characters.join('');
}

/** The runs below the first that led to it, or else the agent. */
export const whoAsks = ({ chain }: ApprovalView): string =>
  chain.slice(1).map(nameOf).join(' › ') || `The agent ${oneLine(chain[0]?.agentId ?? '')}`.trim();

/** A harness names the kind of its tool, which is mostly a verb. */
const harnessAction = (kind: string): string =>
  ({ execute: 'run a command', switch_mode: 'change its mode', other: 'use a tool' })[kind] ?? oneLine(kind);

export function headingOf(approval: ApprovalView): string {
  if (approval.kind === 'question') return `${whoAsks(approval)} asks:`;
  if (approval.kind === 'host') return `${whoAsks(approval)} wants to reach a host that is not allowed:`;
  if (approval.kind === 'harness') return `${whoAsks(approval)}, a harness, asks to ${harnessAction(approval.tool)}:`;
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
