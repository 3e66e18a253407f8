import type { RunSummary } from '@brood/shared';
import { useEffect, useMemo, useState } from 'preact/hooks';
import { Dialog } from '../components/dialog.tsx';
import { Loading } from '../components/states.tsx';
import { formatInteger, plural, runTitle } from '../data/format.ts';
import { useAction } from '../data/hooks.ts';
import { sessionLink } from '../data/route.ts';
import { type ActionOutcome, actOnAll, can, type RunAction } from '../data/run-actions.ts';

const REFUSALS_SHOWN = 20;

export const BULK_ACTIONS = {
  retry: { verb: 'Retry', done: 'retried', effect: 'Each goes on from its last finished step, as a new run.' },
  'delivery/retry': {
    verb: 'Retry delivery',
    done: 'queued for delivery',
    effect: 'Each result is sent to its queue or webhook again now.',
  },
  cancel: {
    verb: 'Cancel',
    done: 'cancelled',
    effect: 'Each stops, with the unfinished runs below it. What has been done so far stays readable.',
  },
} satisfies Record<RunAction, object>;

function Refusals({ outcomes }: { outcomes: ActionOutcome[] }) {
  return (
    <ul class="refusals">
      {outcomes.slice(0, REFUSALS_SHOWN).map(({ run, error }) => (
        <li key={run.runId}>
          <a href={sessionLink(run.sessionKey, run.runId)}>{runTitle(run)}</a>
          <p class="muted">{error}</p>
        </li>
      ))}
      {outcomes.length > REFUSALS_SHOWN && <li>and {formatInteger(outcomes.length - REFUSALS_SHOWN)} more</li>}
    </ul>
  );
}

interface BulkDialogProps {
  action: RunAction;
  /** The runs are read once, so that what is confirmed is what is done. */
  readRuns(): Promise<RunSummary[]>;
  onStart(): void;
  onClose(): void;
}

export function BulkDialog({ action, readRuns, onStart, onClose }: BulkDialogProps) {
  const { verb, done, effect } = BULK_ACTIONS[action];
  const [chosen, setChosen] = useState<RunSummary[]>();
  const [progress, setProgress] = useState<{ accepted: number; refused: ActionOutcome[] }>();
  const [reading, acting] = [useAction(), useAction()];
  const closing = useMemo(() => new AbortController(), []);
  useEffect(() => {
    void reading.run(() => readRuns().then(setChosen));
    return () => closing.abort();
  }, []);
  const runs = useMemo(() => chosen?.filter((run) => can(action, run)) ?? [], [chosen]);
  const skipped = (chosen?.length ?? 0) - runs.length;

  function start() {
    const tally = { accepted: 0, refused: [] as ActionOutcome[] };
    const count = (outcome: ActionOutcome) => {
      if (outcome.error) tally.refused.push(outcome);
      else tally.accepted++;
      setProgress({ ...tally });
    };
    setProgress(tally);
    onStart();
    void acting.run(() => actOnAll(action, runs, count, closing.signal));
  }

  return (
    <Dialog title={chosen ? `${verb}: ${plural(runs.length, 'run')}` : verb} onClose={onClose}>
      {!chosen && <Loading error={reading.error} />}
      {chosen && !progress && (
        <div class="stack">
          {runs.length > 0 && <p>{effect}</p>}
          {skipped > 0 && <p class="muted">It does not apply to {plural(skipped, 'selected run')}.</p>}
          {runs.length > 0 && (
            <button type="button" class={action === 'cancel' ? 'danger end' : 'primary end'} onClick={start}>
              {verb} {action === 'delivery/retry' && 'of '}
              {plural(runs.length, 'run')}
            </button>
          )}
        </div>
      )}
      {progress && (
        <div class="stack">
          <p role="status">
            {formatInteger(progress.accepted)} of {formatInteger(runs.length)} {done}
            {progress.refused.length > 0 && `, ${formatInteger(progress.refused.length)} not`}.
          </p>
          {progress.refused.length > 0 && <Refusals outcomes={progress.refused} />}
          <button type="button" class="end" onClick={onClose}>
            {acting.busy ? 'Stop' : 'Done'}
          </button>
        </div>
      )}
    </Dialog>
  );
}
