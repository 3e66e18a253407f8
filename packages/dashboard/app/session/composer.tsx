import type { QueueMode, SessionView } from '@brood/shared';
import { useState } from 'preact/hooks';
import { MessageBox } from '../components/message-box.tsx';
import { ErrorMessage } from '../components/states.tsx';
import { sessionPath, write } from '../data/api.ts';
import { draftOf, type OutgoingMessage } from '../data/draft.ts';
import { useAction } from '../data/hooks.ts';
import type { LiveSession, TimedRun } from '../data/live-session.ts';
import { mayControl, mayMessage } from '../data/self.ts';
import { readingPositionOf } from './reading-position.ts';
import { useStop } from './stop.tsx';

const MODES: Record<QueueMode, { verb: string; meaning: string }> = {
  steer: { verb: 'Steer', meaning: 'Before its next step' },
  followup: { verb: 'Queue', meaning: 'After this run' },
  collect: { verb: 'Queue', meaning: 'After this run, merged' },
  interrupt: { verb: 'Interrupt', meaning: 'Now, interrupting it' },
};

/** `session` is absent while it loads, when typing can begin already. */
export function Composer({ live, session }: { live: LiveSession; session: SessionView | undefined }) {
  const draft = draftOf(live.key);
  const [mode, setMode] = useState<QueueMode>('steer');
  const action = useAction();
  const stop = useStop(live);
  const own = live.ownRuns;
  const paused = own.some(({ waitingFor }) => waitingFor === 'message');
  // A root run that waits for results leaves the session free to answer.
  const isFree = (run: TimedRun) => run.endedAt || (run.waitingFor === 'results' && session?.kind === 'root');
  const busy = !paused && !own.every(isFree);

  if (session && !mayMessage(session)) return <p class="composer muted">This token may read here, but not send.</p>;

  async function send(body: OutgoingMessage): Promise<void> {
    await write('POST', `${sessionPath(live.key)}/messages`, { ...body, queueMode: paused ? 'steer' : mode });
    setMode('steer');
    readingPositionOf(live.key).followsEnd = true;
  }
  const submit = (event: Event) => {
    event.preventDefault();
    if (draft.text.value.trim()) void action.run(() => draft.send(send));
  };
  const modes = Object.entries(MODES).filter(([value]) => value !== 'interrupt' || (session && mayControl(session)));

  return (
    <div class="composer">
      <form onSubmit={submit}>
        <ErrorMessage error={action.error ?? stop.error} />
        <MessageBox draft={draft} placeholder={paused ? 'It is paused. Answer it to resume.' : 'Send a message'}>
          {busy && (
            <select
              aria-label="When it is read"
              value={mode}
              onChange={({ currentTarget }) => setMode(currentTarget.value as QueueMode)}
            >
              {modes.map(([value, { meaning }]) => (
                <option key={value} value={value}>
                  {meaning}
                </option>
              ))}
            </select>
          )}
          {stop.button}
          <button type="submit" class="primary" aria-busy={action.busy}>
            {busy ? MODES[mode].verb : paused ? 'Resume' : 'Send'}
          </button>
        </MessageBox>
      </form>
      {stop.dialog}
    </div>
  );
}
