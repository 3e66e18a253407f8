// The lines that say how a run ended, if it did not finish.
import type { RunStatus, RunSummary } from '@brood/shared';
import { Icon } from '../components/icon.tsx';
import { returnToMessageBox } from '../components/message-box.tsx';
import { ErrorMessage, Status } from '../components/states.tsx';
import { write } from '../data/api.ts';
import { useAction } from '../data/hooks.ts';
import { can } from '../data/run-actions.ts';
import { useShownSession } from './context.ts';

export const wasWithdrawn = ({ code }: RunSummary): boolean => code === 'withdrawn';

/** When it last changed the conversation. One that has yet to start comes after all others. */
const placeOf = ({ endedAt, startedAt }: RunSummary): number => endedAt ?? startedAt ?? Number.MAX_SAFE_INTEGER;

/** Offered for the session's latest run only. After a later one, the conversation has moved on. */
function Retry({ runId }: { runId: string }) {
  const action = useAction();
  const runs = useShownSession().ownRuns.filter((one) => !wasWithdrawn(one));
  const run = runs.toSorted((a, b) => placeOf(a) - placeOf(b)).at(-1);
  if (run?.runId !== runId || !can('retry', run)) return null;
  return (
    <>
      <button
        type="button"
        aria-busy={action.busy}
        onClick={() => action.run(() => write('POST', `/runs/${runId}/retry`).then(returnToMessageBox))}
      >
        Retry
      </button>
      <ErrorMessage error={action.error} />
    </>
  );
}

/** The mark that a stop left in the transcript. It has no status if its run went on. */
export const StopMark = ({ runId, status, text }: { runId: string; status?: RunStatus; text: string }) => (
  <div class={`run-note ${status ?? 'cancelled'}`}>
    <Icon name={status ?? 'cancelled'} />
    <span class="outcome">{text}</span>
    {status && <Retry runId={runId} />}
  </div>
);

/** A run that left no mark, as when it ended before it could start. */
export const UnmarkedOutcome = ({ run }: { run: RunSummary }) => (
  <div class="run-note">
    <Status run={run} />
    <span>{run.error}</span>
    <Retry runId={run.runId} />
  </div>
);
