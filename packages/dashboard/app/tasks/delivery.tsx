import type { RunSummary } from '@brood/shared';
import { Icon } from '../components/icon.tsx';
import { clockTime, fullTime, plural } from '../data/format.ts';
import { isStuck } from '../data/run-actions.ts';

const STATES = {
  delivered: { icon: 'check', tone: 'done' },
  pending: { icon: 'reply', tone: 'queued' },
  stuck: { icon: 'alert', tone: 'failed' },
  failed: { icon: 'alert', tone: 'failed' },
} as const;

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

export function DeliveryAttempts({ run: { deliveryAttempts, deliveryError } }: { run: RunSummary }) {
  if (!deliveryAttempts) return <>{deliveryError}</>;
  const { count, latest } = deliveryAttempts;
  return (
    <>
      after {plural(count, 'attempt')}
      <ol class="attempts" reversed start={count} aria-label="Latest attempts">
        {latest.toReversed().map(({ at, error }) => (
          <li key={at}>
            <time class="muted" title={fullTime(at)}>
              {clockTime(at)}
            </time>{' '}
            {error ?? 'accepted'}
          </li>
        ))}
      </ol>
    </>
  );
}
