// A request opens in a dialog from wherever it is listed. That stays put, whatever happens to the page behind it.
import type { ApprovalPage, ApprovalView, RunSummary } from '@brood/shared';
import { signal } from '@preact/signals';
import { useEffect } from 'preact/hooks';
import { Dialog } from '../components/dialog.tsx';
import { Stat } from '../components/page.tsx';
import { Empty, ErrorMessage, Loading } from '../components/states.tsx';
import { requestsPath } from '../data/approvals.ts';
import { useResource } from '../data/hooks.ts';
import { route } from '../data/route.ts';
import { Request } from './request.tsx';
import { Preview, RequestStatus } from './summary.tsx';

const REFRESH_MS = 2000;

/** Without an id, the run's oldest pending request is meant. */
const reviewed = signal<{ runId: string; id?: string }>();

export function review(runId: string, id?: string): void {
  reviewed.value = { runId, id };
}

function close(): void {
  reviewed.value = undefined;
}

function Review({ runId, id }: { runId: string; id?: string }) {
  const { data, error } = useResource<ApprovalPage>(`/approvals?runId=${runId}&limit=2`, { everyMs: REFRESH_MS });
  const next = data?.approvals.find((other) => other.id !== id);
  useEffect(() => void (!id && next && review(runId, next.id)), [next]);
  return (
    <Dialog title="Request" wide onClose={close}>
      {id ? (
        <Request key={id} id={id}>
          <button type="button" onClick={() => (next ? review(runId, next.id) : close())}>
            {next ? 'Next request' : 'Done'}
          </button>
        </Request>
      ) : data && !next ? (
        <Empty title="It no longer waits for a person" />
      ) : (
        <Loading error={error} />
      )}
    </Dialog>
  );
}

export function ReviewDialog() {
  useEffect(() => close, [route.value.page, route.value.id]);
  return reviewed.value ? <Review {...reviewed.value} /> : null;
}

export const RequestRow = ({ approval }: { approval: ApprovalView }) => (
  <button type="button" class="request-row" aria-haspopup="dialog" onClick={() => review(approval.runId, approval.id)}>
    <Preview approval={approval} />
    <RequestStatus approval={approval} />
  </button>
);

/** For the inspector: all that a run has asked, with what still waits first. */
export function RunRequests({ run: { runId, approvalCount, waitingFor } }: { run: RunSummary }) {
  const { data, error } = useResource<ApprovalPage>(approvalCount ? requestsPath(runId) : undefined, {
    version: `${approvalCount} ${waitingFor}`,
    everyMs: waitingFor === 'approval' ? REFRESH_MS : undefined,
  });
  if (!approvalCount) return null;
  const approvals = data?.approvals.toSorted((a, b) => Number(!!a.decidedAt) - Number(!!b.decidedAt));
  return (
    <Stat name="Requests">
      <ErrorMessage error={error} />
      <div class="request-rows">
        {approvals?.map((approval) => (
          <RequestRow key={approval.id} approval={approval} />
        ))}
      </div>
    </Stat>
  );
}
