import type { RunSummary } from '@brood/shared';
import { Icon } from '../components/icon.tsx';

const STATES = {
  delivered: { icon: 'check', tone: 'done' },
  pending: { icon: 'reply', tone: 'queued' },
  stuck: { icon: 'alert', tone: 'failed' },
  failed: { icon: 'alert', tone: 'failed' },
} as const;

export const isStuck = (run: RunSummary): boolean =>
  run.deliveryStatus === 'pending' && run.deliveryError !== undefined;

/** The delivery status of a run's result. Shown only once the run has ended. */
export function Delivery({ run, brief }: { run: RunSummary; brief?: boolean }) {
  if (run.deliveryStatus === 'not_required' || !run.endedAt) return null;
  const state = isStuck(run) ? 'stuck' : run.deliveryStatus;
  const { icon, tone } = STATES[state];
  return (
    <span class={`status ${tone}`}>
      <Icon name={icon} label={brief ? `delivery: ${state}` : undefined} />
      {!brief && <span>{state}</span>}
    </span>
  );
}
