import type { SessionView } from '@brood/shared';
import { useEffect, useMemo, useState } from 'preact/hooks';
import { RequestDock } from '../approvals/dock.tsx';
import { PageHeader, SegmentedControl } from '../components/page.tsx';
import { Loading } from '../components/states.tsx';
import { sessionPath } from '../data/api.ts';
import { useResource } from '../data/hooks.ts';
import { LiveSession } from '../data/live-session.ts';
import { route, sessionLink } from '../data/route.ts';
import { Inspector } from '../tasks/inspector.tsx';
import { Composer } from './composer.tsx';
import { Conversation } from './conversation.tsx';
import { SessionHeader } from './session-header.tsx';

/** No event reports a change to the session's own record, so it is polled. */
const REFRESH_MS = 5000;

const PANES: [string, string][] = [
  ['conversation', 'Conversation'],
  ['tasks', 'Tasks'],
];

export function SessionPage({ sessionKey }: { sessionKey: string }) {
  const { data: session, error } = useResource<SessionView>(sessionPath(sessionKey), { everyMs: REFRESH_MS });
  const live = useMemo(() => new LiveSession(sessionKey), [sessionKey]);
  const exists = session !== undefined;
  useEffect(() => (exists ? live.start() : undefined), [live, exists]);
  const [chosenPane, setPane] = useState('conversation');
  // Where only one pane fits, an address that names a run opens the one that shows it.
  const namesRun = route.value.query.has('run');
  const pane = namesRun ? 'tasks' : chosenPane;
  useEffect(() => void (namesRun && setPane('tasks')), [namesRun]);
  const choosePane = (chosen: string) => {
    if (chosen !== 'tasks') location.replace(sessionLink(sessionKey));
    setPane(chosen);
  };

  if (!session && error) {
    return (
      <>
        <PageHeader title="Session" />
        <Loading error={error} />
      </>
    );
  }
  return (
    <>
      {session ? <SessionHeader session={session} live={live} /> : <PageHeader title="Session" />}
      <div class="pane-choice">
        <SegmentedControl label="Pane" options={PANES} value={pane} onChange={choosePane} />
      </div>
      <div class={`panes showing-${pane}`}>
        <section class="conversation" aria-label="Conversation">
          <Conversation live={live} />
          <RequestDock live={live} />
          <Composer live={live} session={session} />
        </section>
        <Inspector live={live} />
      </div>
    </>
  );
}
