import type { ApprovalPage, ApprovalView } from '@brood/shared';
import { useRef, useState } from 'preact/hooks';
import { Request } from '../approvals/request.tsx';
import { linkTitle, Preview, TimeLeft } from '../approvals/summary.tsx';
import { PageHeader } from '../components/page.tsx';
import { Empty, Loading } from '../components/states.tsx';
import { inboxCount, inboxLink } from '../data/approvals.ts';
import { plural } from '../data/format.ts';
import { useResource } from '../data/hooks.ts';
import { type Route, withQuery } from '../data/route.ts';

const PAGE_SIZE = 50;
/** The list is also read whenever the count changes. */
const REFRESH_MS = 5000;

/** While the pointer is over the list, a request that has ended keeps its row, so that no other moves into its place. */
function useSteadyRows(approvals: ApprovalView[], isPointedAt: boolean): ApprovalView[] {
  const shown = useRef(approvals);
  const added = approvals.filter(({ id }) => !shown.current.some((one) => one.id === id));
  shown.current = isPointedAt ? [...shown.current, ...added].slice(0, 2 * PAGE_SIZE) : approvals;
  return shown.current;
}

interface RowsProps {
  approvals: ApprovalView[];
  shownId: string | undefined;
  linkTo(id: string): string;
}

function Rows({ approvals, shownId, linkTo }: RowsProps) {
  const [isPointedAt, setPointedAt] = useState(false);
  const rows = useSteadyRows(approvals, isPointedAt);
  return (
    <ul onPointerEnter={() => setPointedAt(true)} onPointerLeave={() => setPointedAt(false)}>
      {rows.map((approval) => (
        <li key={approval.id}>
          <a href={linkTo(approval.id)} aria-current={approval.id === shownId}>
            <Preview approval={approval} />
            <span class="row">
              <span class="name">{approval.chain.map(linkTitle).at(-1)}</span>
              {approvals.some(({ id }) => id === approval.id) ? <TimeLeft approval={approval} /> : 'No longer waiting'}
            </span>
          </a>
        </li>
      ))}
    </ul>
  );
}

/** A list, and beside it the one request that can be decided. Only the reader replaces that one. */
export function InboxPage({ id, query }: Route) {
  const [sessionKey, cursor] = [query.get('sessionKey'), query.get('cursor')];
  const path = withQuery('/approvals', { sessionKey, cursor, limit: PAGE_SIZE });
  const { data, error } = useResource<ApprovalPage>(path, { everyMs: REFRESH_MS, version: inboxCount.value });
  const approvals = data?.approvals ?? [];

  // Without an id in the address, the request that was first when the list came stays open.
  const opened = useRef<{ path?: string; id?: string }>({});
  if (id || opened.current.path !== path) opened.current = { path };
  if (!id) opened.current.id ??= approvals[0]?.id;
  const shownId = id || opened.current.id;

  // Where it stood outlasts its leaving the list.
  const position = useRef(0);
  const at = approvals.findIndex((one) => one.id === shownId);
  if (at >= 0) position.current = at;
  const others = approvals.filter((one) => one.id !== shownId);
  const next = others[position.current] ?? others[0];
  const linkTo = (to?: string) => inboxLink(to, { sessionKey, cursor });
  const [, redraw] = useState({});
  function showNext(): void {
    opened.current = {};
    position.current = 0;
    location.assign(next ? linkTo(next.id) : inboxLink(undefined, { sessionKey }));
    // The address may not have changed.
    redraw({});
  }

  const facts = sessionKey ? (
    <>
      <span>Of one session and those below it</span>
      <span>
        <a href={inboxLink()}>Show all</a>
      </span>
    </>
  ) : (
    inboxCount.value > 0 && `${plural(inboxCount.value, 'request')} waiting, oldest first`
  );
  return (
    <>
      <PageHeader title="Inbox" facts={facts} />
      {!shownId && data && !cursor && !data.nextCursor ? (
        <Empty title="Nothing waits for you">
          A tool call that <code>tools.ask</code> names, or an agent's question, will appear here.
        </Empty>
      ) : (
        <div class={id ? 'inbox showing-request' : 'inbox'}>
          <nav class="scroll" aria-label="Requests">
            {data ? <Rows key={path} {...{ approvals, shownId, linkTo }} /> : <Loading error={error} />}
            {data && approvals.length === 0 && <p class="all-clear">Nothing else waits here.</p>}
            <p class="paging">
              {cursor && <a href={inboxLink(undefined, { sessionKey })}>Oldest requests</a>}
              {data?.nextCursor && (
                <a href={inboxLink(undefined, { sessionKey, cursor: data.nextCursor })}>Newer requests</a>
              )}
            </p>
          </nav>
          <div class="opened">
            <a class="back" href={linkTo()}>
              ‹ All requests
            </a>
            {shownId && (
              // On a phone it comes into view only when the address names it, and must then count as new.
              <Request key={`${shownId} ${id}`} id={shownId} known={approvals[at]}>
                <button type="button" onClick={showNext}>
                  {next ? 'Next request' : 'Done'}
                </button>
              </Request>
            )}
          </div>
        </div>
      )}
    </>
  );
}
