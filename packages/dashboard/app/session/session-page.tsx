import type { SessionView } from '@brood/shared';
import { useEffect, useMemo, useState } from 'preact/hooks';
import { FormDialog } from '../components/dialog.tsx';
import type { Fields } from '../components/form.ts';
import { PageHeader, SegmentedControl } from '../components/page.tsx';
import { Loading } from '../components/states.tsx';
import { sessionPath, write } from '../data/api.ts';
import { runTitle, sessionTitle } from '../data/format.ts';
import { useResource } from '../data/hooks.ts';
import { LiveSession } from '../data/live-session.ts';
import { sessionLink } from '../data/route.ts';
import { Inspector } from '../tasks/inspector.tsx';
import { Composer } from './composer.tsx';
import { Conversation } from './conversation.tsx';

/** No event reports a change to the session's own record, so it is polled. */
const REFRESH_MS = 5000;

const PANES: [string, string][] = [
  ['conversation', 'Conversation'],
  ['tasks', 'Tasks'],
];

const CONNECTION_TEXT = { connecting: 'Connecting', live: 'Live', lost: 'Reconnecting' };

function ReassignDialog({ session, onClose }: { session: SessionView; onClose(): void }) {
  const { sessionKey, owner } = session;
  const save = ({ label, group, ownerId, ownerType }: Fields) =>
    write('PATCH', sessionPath(sessionKey), {
      label: label ?? null,
      group: group ?? null,
      owner:
        ownerId && (ownerId !== owner?.id || ownerType !== owner.type) ? { id: ownerId, type: ownerType } : undefined,
    });
  return (
    <FormDialog title="Reassign or rename" verb="Save" onSubmit={save} onClose={onClose}>
      <div class="fields">
        <label>
          Owner
          <input name="ownerId" defaultValue={owner?.id} required={owner !== undefined} />
        </label>
        <label>
          Kind
          <select name="ownerType">
            <option value="human">Person</option>
            <option value="agent" selected={owner?.type === 'agent'}>
              Agent
            </option>
          </select>
        </label>
      </div>
      <label>
        Label
        <input name="label" defaultValue={session.label} />
      </label>
      <label>
        Group
        <input name="group" defaultValue={session.group} />
      </label>
    </FormDialog>
  );
}

function Header({ session, live }: { session: SessionView; live: LiveSession }) {
  const [editing, setEditing] = useState<SessionView>();
  const { parentSessionKey, agentId, model, owner, worktree, archived, label } = session;
  const [first] = live.ownRuns;
  const facts = (
    <>
      {parentSessionKey && <a href={sessionLink(parentSessionKey, first?.runId)}>Parent session</a>}
      <span>Agent {agentId}</span>
      {owner && <span>Owner {owner.label}</span>}
      {model && <span>{model}</span>}
      {worktree?.branch && <span>{worktree.branch}</span>}
      {archived && <span>Archived</span>}
    </>
  );
  return (
    <PageHeader
      title={!label && first && session.kind === 'hidden' ? runTitle(first) : sessionTitle(session)}
      facts={facts}
    >
      <span class={`connection ${live.connection.value}`} role="status">
        {CONNECTION_TEXT[live.connection.value]}
      </span>
      <button type="button" onClick={() => setEditing(session)}>
        Reassign
      </button>
      {editing && <ReassignDialog session={editing} onClose={() => setEditing(undefined)} />}
    </PageHeader>
  );
}

export function SessionPage({ sessionKey }: { sessionKey: string }) {
  const { data: session, error } = useResource<SessionView>(sessionPath(sessionKey), { everyMs: REFRESH_MS });
  const live = useMemo(() => new LiveSession(sessionKey), [sessionKey]);
  const exists = session !== undefined;
  useEffect(() => (exists ? live.start() : undefined), [live, exists]);
  const [pane, setPane] = useState('conversation');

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
      {session ? <Header session={session} live={live} /> : <PageHeader title="Session" />}
      <div class="pane-choice">
        <SegmentedControl label="Pane" options={PANES} value={pane} onChange={setPane} />
      </div>
      <div class={`panes showing-${pane}`}>
        <section class="conversation" aria-label="Conversation">
          <Conversation live={live} />
          <Composer live={live} session={session} />
        </section>
        <Inspector live={live} />
      </div>
    </>
  );
}
