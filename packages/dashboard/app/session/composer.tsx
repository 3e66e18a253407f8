import type { QueueMode } from '@brood/shared';
import { useState } from 'preact/hooks';
import { submitOnEnter } from '../components/form.ts';
import { ErrorMessage } from '../components/states.tsx';
import { sessionPath, write } from '../data/api.ts';
import { useAction } from '../data/hooks.ts';
import type { LiveSession } from '../data/live-session.ts';

const MODES: Record<QueueMode, { verb: string; meaning: string }> = {
  steer: { verb: 'Steer', meaning: 'Before its next step' },
  followup: { verb: 'Queue', meaning: 'After this run' },
  collect: { verb: 'Queue', meaning: 'After this run, merged' },
  interrupt: { verb: 'Interrupt', meaning: 'Now, interrupting it' },
};

export function Composer({ live }: { live: LiveSession }) {
  const [text, setText] = useState('');
  const [mode, setMode] = useState<QueueMode>('steer');
  const action = useAction();
  const own = live.ownRuns;
  const paused = own.some(({ waitingFor }) => waitingFor === 'message');
  const busy = !paused && own.some(({ status }) => status === 'running' || status === 'queued');

  async function send(message: string): Promise<void> {
    const since = live.transcript.entries.value?.length ?? 0;
    const body = { message, queueMode: busy ? mode : 'steer' };
    const { runId } = await write<{ runId: string }>('POST', `${sessionPath(live.key)}/messages`, body);
    live.transcript.addUnread(runId, message, since);
    // What was typed meanwhile stays.
    setText((typed) => (typed.startsWith(text) ? typed.slice(text.length) : typed));
  }
  const submit = (event: Event) => {
    event.preventDefault();
    if (text.trim()) void action.run(() => send(text.trim()));
  };

  return (
    <form class="composer" onSubmit={submit}>
      <ErrorMessage error={action.error} />
      <div class="composer-box">
        <textarea
          aria-label="Message"
          placeholder={paused ? 'It is paused. Answer it to resume.' : 'Send a message'}
          value={text}
          onInput={({ currentTarget }) => setText(currentTarget.value)}
          onKeyDown={submitOnEnter}
        />
        <div class="row end">
          {busy && (
            <select
              aria-label="When it is read"
              value={mode}
              onChange={({ currentTarget }) => setMode(currentTarget.value as QueueMode)}
            >
              {Object.entries(MODES).map(([value, { meaning }]) => (
                <option key={value} value={value}>
                  {meaning}
                </option>
              ))}
            </select>
          )}
          <button type="submit" class="primary" aria-busy={action.busy}>
            {busy ? MODES[mode].verb : paused ? 'Resume' : 'Send'}
          </button>
        </div>
      </div>
    </form>
  );
}
