import type { ApprovalPage, SelfView } from '@brood/shared';
import { useEffect } from 'preact/hooks';
import { ReviewDialog } from './approvals/review.tsx';
import { focusMessageBox } from './components/message-box.tsx';
import { drawerOpen } from './components/page.tsx';
import { Loading } from './components/states.tsx';
import { reachable, token } from './data/api.ts';
import { inboxCount } from './data/approvals.ts';
import { setClock } from './data/clock.ts';
import { useResource } from './data/hooks.ts';
import { route } from './data/route.ts';
import { mayStart, self } from './data/self.ts';
import { FleetPage } from './pages/fleet.tsx';
import { InboxPage } from './pages/inbox.tsx';
import { RunsPage } from './pages/runs.tsx';
import { SchedulesPage } from './pages/schedules.tsx';
import { SignInPage } from './pages/sign-in.tsx';
import { StartPage } from './pages/start.tsx';
import { UsagePage } from './pages/usage.tsx';
import { SessionPage } from './session/session-page.tsx';
import { Sidebar } from './sidebar.tsx';

const COUNT_REFRESH_MS = 2000;

const SHORTCUTS: Partial<Record<string, () => void>> = {
  n: () => location.assign('#/'),
  r: () => location.assign('#/runs'),
  i: () => location.assign('#/inbox'),
  '/': () => document.getElementById('filter')?.focus(),
  m: focusMessageBox,
  t: () => document.querySelector<HTMLElement>('[role=tree]')?.focus(),
};

function onKeyDown(event: KeyboardEvent): void {
  const field = (event.target as Element).closest<HTMLElement>('input, textarea, select');
  if (document.querySelector('dialog') || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.key === 'Escape') {
    drawerOpen.value = false;
    field?.blur();
  } else if (!field && SHORTCUTS[event.key]) {
    event.preventDefault();
    SHORTCUTS[event.key]?.();
  }
}

function Page({ agents }: SelfView) {
  const { page, id, query } = route.value;
  if (page === 'sessions') return <SessionPage key={id} sessionKey={id} />;
  if (page === 'inbox') return <InboxPage {...route.value} />;
  if (page === 'usage') return <UsagePage query={query} />;
  if (page === 'schedules') return <SchedulesPage query={query} />;
  if (page === 'fleet') return <FleetPage />;
  return page === 'runs' || !mayStart() ? <RunsPage query={query} /> : <StartPage agents={agents} />;
}

/** Draws nothing. It goes on in a hidden tab, whose title is then all that tells of a request. */
function InboxCounter() {
  const { data } = useResource<ApprovalPage>('/approvals?limit=0', { everyMs: COUNT_REFRESH_MS, whileHidden: true });
  useEffect(() => {
    inboxCount.value = data?.total ?? 0;
  }, [data?.total]);
  return null;
}

function Shell() {
  const { data: me, error } = useResource<SelfView>('/me');
  // Before anything below is drawn.
  self.value = me;
  useEffect(() => me && setClock(me.now), [me]);
  useEffect(() => {
    addEventListener('keydown', onKeyDown);
    return () => removeEventListener('keydown', onKeyDown);
  }, []);
  useEffect(() => {
    drawerOpen.value = false;
  }, [route.value]);

  return (
    <div class="shell">
      {me && <Sidebar self={me} />}
      {drawerOpen.value && <div class="backdrop" aria-hidden onClick={() => (drawerOpen.value = false)} />}
      <main inert={drawerOpen.value}>
        <div role="status">
          {!reachable.value && <p class="banner">Brood cannot be reached. Trying again; what you see may be stale.</p>}
        </div>
        {me ? <Page {...me} /> : <Loading error={error} />}
      </main>
      <InboxCounter />
      {me && <ReviewDialog />}
    </div>
  );
}

export const App = () => (token.value ? <Shell key={token.value} /> : <SignInPage />);
