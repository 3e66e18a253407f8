import type { SelfView, SessionView } from '@brood/shared';
import { useEffect, useRef, useState } from 'preact/hooks';
import { Icon, IconButton, type IconName } from './components/icon.tsx';
import { drawerOpen, InboxCount } from './components/page.tsx';
import { SearchBox } from './components/search-box.tsx';
import { ErrorMessage } from './components/states.tsx';
import { signOut } from './data/api.ts';
import { now } from './data/clock.ts';
import { age, sessionTitle } from './data/format.ts';
import { useResource } from './data/hooks.ts';
import { readList } from './data/lists.ts';
import { route, sessionLink, withQuery } from './data/route.ts';
import { has, mayStart } from './data/self.ts';
import { switchTheme } from './data/theme.ts';
import logo from './icon.svg';

const REFRESH_MS = 3000;
/** A search may read every session. */
const SEARCH_REFRESH_MS = 30_000;
const PAGE_SIZE = 100;
/** Each looks through some thousands of sessions. */
const REQUESTS_PER_PAGE = 5;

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
  const [pages, setPages] = useState(1);
  const query = { kind: 'listed', order: 'used', q: filter };
  const { data, error } = useResource(withQuery('/sessions', query), {
    everyMs: filter ? SEARCH_REFRESH_MS : REFRESH_MS,
    version: pages,
    reader: () =>
      readList<SessionView>('sessions', query, { wanted: pages * PAGE_SIZE, maxPages: pages * REQUESTS_PER_PAGE }),
  });
  const sessions = data?.items ?? [];
  const noMatch = data?.nextCursor ? 'None of the recent sessions matches.' : 'No session matches.';
  const groups = [...Map.groupBy(sessions, ({ group }) => group ?? '')].sort(([a], [b]) => a.localeCompare(b));

  return (
    <>
      <SearchBox id="filter" label="Filter sessions" value={filter} onSearch={setFilter} />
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
        {data && sessions.length === 0 && <p class="note">{filter ? noMatch : 'No sessions yet.'}</p>}
        {data?.nextCursor && (
          <button type="button" class="quiet" onClick={() => setPages(pages + 1)}>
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
    {page === 'inbox' && <InboxCount />}
  </a>
);

export function Sidebar({ self }: { self: SelfView }) {
  const sidebar = useRef<HTMLElement>(null);
  useEffect(() => {
    if (drawerOpen.value) sidebar.current?.querySelector('button')?.focus();
  }, [drawerOpen.value]);
  // A link to the page that is open changes no address.
  const closeAfterLink = ({ target }: Event) => {
    if ((target as Element).closest('a')) drawerOpen.value = false;
  };
  return (
    // biome-ignore lint/a11y/useKeyWithClickEvents: Enter on a link makes a click
    <aside
      ref={sidebar}
      class={drawerOpen.value ? 'sidebar open' : 'sidebar'}
      aria-label="Sidebar"
      onClick={closeAfterLink}
    >
      <div class="brand">
        <img src={logo} alt="" />
        <span class="name">Brood</span>
        <span class="drawer-only">
          <IconButton name="close" label="Close the sidebar" onClick={() => (drawerOpen.value = false)} />
        </span>
      </div>
      <nav class="pages" aria-label="Pages">
        {mayStart() && <PageLink page="" icon="plus" name="New session" />}
        <PageLink page="inbox" icon="inbox" name="Inbox" />
        <PageLink page="runs" icon="list" name="Runs" />
        <PageLink page="usage" icon="bars" name="Usage" />
        <PageLink page="schedules" icon="calendar" name="Schedules" />
        {has('operator.admin') && <PageLink page="fleet" icon="pulse" name="Fleet" />}
      </nav>
      <Sessions />
      <div class="account">
        <span class="name">
          {self.id}
          {!mayStart() && <span class="muted"> · read-only</span>}
        </span>
        <IconButton name="theme" label="Switch between light and dark" onClick={switchTheme} />
        <IconButton name="leave" label="Sign out" onClick={() => signOut()} />
      </div>
    </aside>
  );
}
