import type { ApprovalView } from '@brood/shared';
import { useEffect, useState } from 'preact/hooks';
import { inboxLink } from '../data/approvals.ts';
import { formatInteger } from '../data/format.ts';
import type { LiveSession } from '../data/live-session.ts';
import { Request } from './request.tsx';

/**
 * What a session and those below it wait for, one request at a time. It lies outside the messages, so that they do
 * not move its buttons, and only the reader replaces the request that it shows.
 */
export function RequestDock({ live: { approvals, key } }: { live: LiveSession }) {
  const [shownId, setShownId] = useState<string>();
  const pending = approvals.pending.value;
  const [oldest] = pending;
  useEffect(() => void (!shownId && oldest && setShownId(oldest.id)), [shownId, oldest]);
  if (!shownId) return null;

  const at = pending.findIndex(({ id }) => id === shownId);
  const others = pending.length - (at < 0 ? 0 : 1);
  const showNext = () => setShownId(others > 0 ? (pending[at + 1] ?? oldest)?.id : undefined);
  // Its event may be yet to come.
  const onDecided = (outcome: ApprovalView) => {
    approvals.add(outcome);
    approvals.publish();
    setShownId(undefined);
  };
  return (
    <section class="dock" aria-label="Waiting for a person">
      {others > 0 && (
        <p class="others">
          <span class="name">{formatInteger(others)} more waiting</span>
          <a href={inboxLink(undefined, { sessionKey: key })}>Open in the inbox</a>
          {at >= 0 && (
            <button type="button" class="quiet" onClick={showNext}>
              Skip
            </button>
          )}
        </p>
      )}
      <Request key={shownId} id={shownId} known={approvals.get(shownId)} onDecided={onDecided}>
        <button type="button" onClick={showNext}>
          {others > 0 ? 'Next request' : 'Dismiss'}
        </button>
      </Request>
    </section>
  );
}
