import { useState } from 'preact/hooks';
import { FormDialog } from '../components/dialog.tsx';
import { Icon } from '../components/icon.tsx';
import { write } from '../data/api.ts';
import { plural } from '../data/format.ts';
import { useAction } from '../data/hooks.ts';
import type { LiveSession, TimedRun } from '../data/live-session.ts';
import { mayControl } from '../data/self.ts';

/** The session's runs that have started, or else the one that is about to. Follow-ups behind them are not among them. */
function runsAtWork(live: LiveSession): TimedRun[] {
  const open = live.ownRuns.filter(({ endedAt }) => !endedAt);
  const started = open.filter(({ startedAt }) => startedAt);
  return (started.length > 0 ? started : open.slice(0, 1)).filter(mayControl);
}

function unfinishedBelow(live: LiveSession, top: TimedRun[]): number {
  const all = live.runs.value;
  const isBelow = (run: TimedRun): boolean => {
    const parent = all?.get(run.parentRunId ?? '');
    return parent !== undefined && (top.includes(parent) || isBelow(parent));
  };
  return [...(all?.values() ?? [])].filter((run) => !run.endedAt && isBelow(run)).length;
}

/** The conversation's Stop button, and the dialog with which it asks first if sub-agents would stop too. */
export function useStop(live: LiveSession) {
  const [isAsking, setAsking] = useState(false);
  const action = useAction();
  const runs = runsAtWork(live);
  async function stop(): Promise<void> {
    // The one that has the turn goes last, so that no other takes it.
    const order = runs.toSorted((a, b) => Number(a.status === 'running') - Number(b.status === 'running'));
    for (const { runId } of order) await write('POST', `/runs/${runId}/cancel`);
  }
  const onClick = () => (unfinishedBelow(live, runs) > 0 ? setAsking(true) : action.run(stop));
  return {
    error: action.error,
    button: runs.length > 0 && (
      <button type="button" aria-busy={action.busy} onClick={onClick}>
        <Icon name="stop" />
        Stop
      </button>
    ),
    dialog: isAsking && (
      <FormDialog title="Stop the agent?" verb="Stop all" danger onSubmit={stop} onClose={() => setAsking(false)}>
        <p>
          It stops, with the {plural(unfinishedBelow(live, runs), 'unfinished run')} below it. What has been done so far
          stays readable.
        </p>
      </FormDialog>
    ),
  };
}
