import type { SessionView } from '@brood/shared';
import { useState } from 'preact/hooks';
import { FormDialog } from '../components/dialog.tsx';
import type { Fields } from '../components/form.ts';
import { Icon, type IconName } from '../components/icon.tsx';
import { PageHeader } from '../components/page.tsx';
import { sessionPath, write } from '../data/api.ts';
import { draftOf } from '../data/draft.ts';
import { runTitle, sessionTitle } from '../data/format.ts';
import type { LiveSession } from '../data/live-session.ts';
import { sessionLink } from '../data/route.ts';
import { mayControl } from '../data/self.ts';

const CONNECTION_TEXT = { connecting: 'Connecting', live: 'Live', lost: 'Reconnecting' };

interface SessionDialogProps {
  session: SessionView;
  title: string;
  onClose(): void;
}

function RenameDialog({ session, onClose }: SessionDialogProps) {
  const save = ({ label, group }: Fields) =>
    write('PATCH', sessionPath(session.sessionKey), { label: label ?? null, group: group ?? null });
  return (
    <FormDialog title="Rename" verb="Save" onSubmit={save} onClose={onClose}>
      <label>
        Name
        <input name="label" defaultValue={session.label} />
      </label>
      <label>
        Group in the sidebar
        <input name="group" defaultValue={session.group} placeholder="None" />
      </label>
    </FormDialog>
  );
}

function ReassignDialog({ session: { sessionKey, owner, principal }, onClose }: SessionDialogProps) {
  const save = async ({ id, type }: Fields) =>
    (id === owner?.id && type === owner?.type) || write('PATCH', sessionPath(sessionKey), { owner: { id, type } });
  return (
    <FormDialog title="Reassign" verb="Save" onSubmit={save} onClose={onClose}>
      <div class="fields">
        <label>
          Owner
          <input name="id" defaultValue={owner?.id} required />
        </label>
        <label>
          Kind
          <select name="type">
            <option value="human">Person</option>
            <option value="agent" selected={owner?.type === 'agent'}>
              Agent
            </option>
          </select>
        </label>
      </div>
      <p class="muted">
        This says who looks after the session, and gives the owner no access to it. It remains the work of{' '}
        <b>{principal}</b>, so a guest who is named here still cannot open it.
      </p>
    </FormDialog>
  );
}

function DeleteDialog({ session: { sessionKey }, title, onClose }: SessionDialogProps) {
  async function remove(): Promise<void> {
    await write('DELETE', `${sessionPath(sessionKey)}?descendants=delete`);
    draftOf(sessionKey).setText('');
    location.replace('#/');
  }
  return (
    <FormDialog title="Delete this session?" verb="Delete session" danger onSubmit={remove} onClose={onClose}>
      <p>
        <b>{title}</b> is erased, with its conversation, its runs and the sessions of its sub-agents. Whatever they are
        doing is cancelled. This cannot be undone.
      </p>
      <p class="muted">Their worktrees are removed. A branch that holds work stays, unless that work is a guest's.</p>
    </FormDialog>
  );
}

const ACTIONS = [
  ['Rename', 'edit', RenameDialog],
  ['Reassign', 'person', ReassignDialog],
  ['Delete', 'trash', DeleteDialog],
] satisfies [string, IconName, unknown][];

export function SessionHeader({ session, live }: { session: SessionView; live: LiveSession }) {
  // A form keeps the values that it opened with, although the session is read again.
  const [opened, setOpened] = useState<{ Dialog: typeof RenameDialog; session: SessionView }>();
  const { parentSessionKey, agentId, model, owner, worktree, archived, label } = session;
  const [first] = live.ownRuns;
  const title = !label && first && session.kind === 'hidden' ? runTitle(first) : sessionTitle(session);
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
    <PageHeader title={title} facts={facts}>
      <span class={`connection ${live.connection.value}`} role="status">
        {CONNECTION_TEXT[live.connection.value]}
      </span>
      {mayControl(session) && (
        <div class="actions">
          {ACTIONS.map(([name, icon, Dialog]) => (
            <button
              key={name}
              type="button"
              class="quiet"
              aria-label={name}
              onClick={() => setOpened({ Dialog, session })}
            >
              <Icon name={icon} />
              <span>{name}</span>
            </button>
          ))}
        </div>
      )}
      {opened && <opened.Dialog session={opened.session} title={title} onClose={() => setOpened(undefined)} />}
    </PageHeader>
  );
}
