// A request in few words: what is asked, by whom, and what became of it.
import type { ApprovalView, ChainLink } from '@brood/shared';
import { exactly } from '@brood/shared/invisible';
import { Icon, type IconName } from '../components/icon.tsx';
import { now } from '../data/clock.ts';
import { duration } from '../data/format.ts';

const PREVIEW_CHARS = 160;
const MINUTE_MS = 60_000;
/** The argument that says most about a request of each kind. */
const GISTS = { tool: 'command', harness: 'title', host: 'host' };

export const linkTitle = ({ label, task, runId }: ChainLink): string =>
  exactly((label ?? task ?? `Run ${runId.slice(0, 8)}`).replace(/\s+/g, ' ')) || 'Late results';

function previewOf(approval: ApprovalView): string {
  if (approval.kind === 'question') return approval.question;
  const gist = (approval.args as Record<string, unknown> | undefined)?.[GISTS[approval.kind]];
  return typeof gist === 'string' ? gist : (JSON.stringify(approval.args) ?? '');
}

/** Only the beginning, so no decision is offered beside it. */
export const Preview = ({ approval }: { approval: ApprovalView }) => (
  <span class="name">
    {approval.kind !== 'question' ? <code>{approval.tool}</code> : <b>Question</b>}{' '}
    <bdi>{exactly(previewOf(approval).slice(0, PREVIEW_CHARS))}</bdi>
  </span>
);

export function TimeLeft({ approval: { expiresAt } }: { approval: ApprovalView }) {
  const ms = expiresAt - now.value;
  const step = ms > 10 * MINUTE_MS ? MINUTE_MS : 1000;
  return <span class="time-left">{ms > 0 ? `${duration(Math.ceil(ms / step) * step)} left` : 'Time is up'}</span>;
}

const ICONS = {
  pending: 'waiting',
  allowed: 'done',
  answered: 'done',
  denied: 'failed',
  expired: 'timeout',
  withdrawn: 'cancelled',
} satisfies Record<ApprovalView['status'], IconName>;

function outcomeText({ status, kind, scope, decidedBy }: ApprovalView): string {
  return {
    pending: 'Waiting',
    allowed: `Allowed ${scope === 'tree' ? 'for this tree' : kind === 'host' ? 'for this run' : 'once'} by ${decidedBy}`,
    answered: `Answered by ${decidedBy}`,
    denied: `${kind === 'question' ? 'Declined' : 'Denied'} by ${decidedBy}`,
    expired: 'Expired: nobody decided in time',
    withdrawn: 'Withdrawn',
  }[status];
}

export const RequestStatus = ({ approval }: { approval: ApprovalView }) => (
  <span class={`status ${ICONS[approval.status]}`}>
    <Icon name={ICONS[approval.status]} />
    <span>{outcomeText(approval)}</span>
  </span>
);
