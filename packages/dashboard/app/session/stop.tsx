import { useState } from 'preact/hooks';
import { FormDialog } from '../components/dialog.tsx';
import type { Fields } from '../components/form.ts';
import { Icon } from '../components/icon.tsx';
import { returnToMessageBox } from '../components/message-box.tsx';
import { write } from '../data/api.ts';
import { plural } from '../data/format.ts';
import { useAction } from '../data/hooks.ts';
import type { LiveSession, TimedRun } from '../data/live-session.ts';
import { mayControl } from '../data/self.ts';

/** `atWork`: the session's runs that have started, or else the one that is about to. Follow-ups wait behind them. */
function runsToStop(live: LiveSession) {
  const open = live.ownRuns.filter(({ endedAt }) => !endedAt);
  const started = open.filter(({ startedAt }) => startedAt);
  const atWork = started.length > 0 ? started : open.slice(0, 1);
  const followUps = open.filter((run) => run.status === 'queued' && !atWork.includes(run));
  return { atWork: atWork.filter(mayControl), followUps: followUps.filter(mayControl) };
}

/** The one that has the turn goes last, so that no other takes it. */
async function cancel(runs: TimedRun[]): Promise<void> {
  const order = runs.toSorted((a, b) => Number(a.status === 'running') - Number(b.status === 'running'));
  for (const { runId } of order) await write('POST', `/runs/${runId}/cancel`);
}

function unfinishedBelow(live: LiveSession, top: TimedRun[]): number {
  const all = live.runs.value;
  const isBelow = (run: TimedRun): boolean => {
    const parent = all?.get(run.parentRunId ?? '');
    return parent !== undefined && (top.some(({ runId }) => runId === parent.runId) || isBelow(parent));
  };
  return [...(all?.values() ?? [])].filter((run) => !run.endedAt && isBelow(run)).length;
}

interface StopDialogProps {
  live: LiveSession;
  /** As they were when Stop was pressed, so that what is confirmed is what is stopped. */
  runs: ReturnType<typeof runsToStop>;
  onClose(): void;
}

function StopDialog({ live, runs: { atWork, followUps }, onClose }: StopDialogProps) {
  const below = unfinishedBelow(live, atWork);
  const stop = ({ withFollowUps }: Fields) => cancel(withFollowUps ? [...followUps, ...atWork] : atWork);
  return (
    <FormDialog title="Stop the agent?" verb="Stop the agent" danger onSubmit={stop} onClose={onClose}>
      <p>
        It stops{below > 0 && `, with the ${plural(below, 'unfinished run')} below it`}. What has been done so far stays
        readable.
      </p>
      {followUps.length > 0 && (
        <label class="tick">
          <input type="checkbox" name="withFollowUps" defaultChecked />
          Also cancel {plural(followUps.length, 'waiting follow-up')}, which would start next
        </label>
      )}
    </FormDialog>
  );
}

/** The conversation's Stop button, and the dialog with which it asks first if there are sub-agents or follow-ups. */
export function useStop(live: LiveSession) {
  const [asked, setAsked] = useState<StopDialogProps['runs']>();
  const action = useAction();
  const runs = runsToStop(live);
  function onClick(): void {
    returnToMessageBox();
    if (runs.followUps.length > 0 || unfinishedBelow(live, runs.atWork) > 0) setAsked(runs);
    else void action.run(() => cancel(runs.atWork));
  }
  return {
    error: action.error,
    button: runs.atWork.length > 0 && (
      <button type="button" aria-busy={action.busy} onClick={onClick}>
        <Icon name="stop" />
        Stop
      </button>
    ),
    dialog: asked && <StopDialog live={live} runs={asked} onClose={() => setAsked(undefined)} />,
  };
}
