import type { SelfView, SessionView } from '@brood/shared';
import { useEffect, useRef, useState } from 'preact/hooks';
import { Icon, IconButton, type IconName } from './components/icon.tsx';
import { drawerOpen } from './components/page.tsx';
import { ErrorMessage } from './components/states.tsx';
import { signOut } from './data/api.ts';
import { now } from './data/clock.ts';
import { age, sessionTitle } from './data/format.ts';
import { useResource } from './data/hooks.ts';
import { route, sessionLink } from './data/route.ts';
import { switchTheme } from './data/theme.ts';
import logo from './icon.svg';

const REFRESH_MS = 3000;
const FIRST_LIMIT = 100;
/** The most that the route gives at once. Older sessions are found through their runs. */
const MAX_LIMIT = 1000;

const Age = ({ at }: { at: number }) => <>{age(now.value - at)}</>;

function SessionLink({ session }: { session: SessionView }) {
  const { sessionKey, owner, activeRunIds, updatedAt } = session;
  return (
    <li>
      <a class="session-link" href={sessionLink(sessionKey)} aria-current={route.value.id === sessionKey && 'page'}>
        <span class="name">{sessionTitle(session)}</span>
        <span class="when">
          {activeRunIds.length > 0 ? <Icon name="running" label="active" /> : <Age at={updatedAt} />}
        </span>
        {owner && <span class="owner">{owner.type === 'agent' ? `${owner.label} (agent)` : owner.label}</span>}
      </a>
    </li>
  );
}

function Sessions() {
  const [filter, setFilter] = useState('');
  const [limit, setLimit] = useState(FIRST_LIMIT);
  const path = `/sessions?kind=listed&limit=${limit}`;
  const { data, error } = useResource<{ sessions: SessionView[]; nextCursor?: string }>(path, { everyMs: REFRESH_MS });
  const matches = (session: SessionView) =>
    [sessionTitle(session), session.group, session.owner?.label].join(' ').toLowerCase().includes(filter.toLowerCase());
  const sessions = data?.sessions.filter(matches) ?? [];
  const groups = [...Map.groupBy(sessions, ({ group }) => group ?? '')].sort(([a], [b]) => a.localeCompare(b));

  return (
    <>
      <input
        id="filter"
        type="search"
        aria-label="Filter sessions"
        placeholder="Filter sessions"
        onInput={({ currentTarget }) => setFilter(currentTarget.value)}
      />
      <nav class="sessions" aria-label="Sessions">
        <ErrorMessage error={error} />
        {groups.map(([group, members]) => (
          <details key={group} open>
            <summary>
              <Icon name="chevron" />
              <span class="name">{group || 'Sessions'}</span>
              {members.length}
            </summary>
            <ul>
              {members.map((session) => (
                <SessionLink key={session.sessionKey} session={session} />
              ))}
            </ul>
          </details>
        ))}
        {data && sessions.length === 0 && <p class="note">{filter ? 'No session matches.' : 'No sessions yet.'}</p>}
        {data?.nextCursor && limit < MAX_LIMIT && (
          <button type="button" class="quiet" onClick={() => setLimit(MAX_LIMIT)}>
            Show older
          </button>
        )}
      </nav>
    </>
  );
}

const PageLink = ({ page, icon, name }: { page: string; icon: IconName; name: string }) => (
  <a href={`#/${page}`} aria-current={route.value.page === page && 'page'}>
    <Icon name={icon} />
    {name}
  </a>
);

export function Sidebar({ self }: { self: SelfView }) {
  const sidebar = useRef<HTMLElement>(null);
  useEffect(() => {
    if (drawerOpen.value) sidebar.current?.querySelector('button')?.focus();
  }, [drawerOpen.value]);
  return (
    <aside ref={sidebar} class={drawerOpen.value ? 'sidebar open' : 'sidebar'} aria-label="Sidebar">
      <div class="brand">
        <img src={logo} alt="" />
        <span class="name">Brood</span>
        <span class="drawer-only">
          <IconButton name="close" label="Close the sidebar" onClick={() => (drawerOpen.value = false)} />
        </span>
      </div>
      <nav class="pages" aria-label="Pages">
        <PageLink page="" icon="plus" name="New session" />
        <PageLink page="runs" icon="list" name="Runs" />
        {self.scopes.includes('operator.admin') && <PageLink page="fleet" icon="pulse" name="Fleet" />}
      </nav>
      <Sessions />
      <div class="account">
        <span class="name">{self.id}</span>
        <IconButton name="theme" label="Switch between light and dark" onClick={switchTheme} />
        <IconButton name="leave" label="Sign out" onClick={() => signOut()} />
      </div>
    </aside>
  );
}
