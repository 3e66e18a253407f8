import type { RunPage, RunSummary } from '@brood/shared';
import { useState } from 'preact/hooks';
import { Icon } from '../components/icon.tsx';
import { PageHeader, SegmentedControl } from '../components/page.tsx';
import { SearchBox } from '../components/search-box.tsx';
import { Empty, Loading } from '../components/states.tsx';
import { capitalized, formatInteger, plural, statusName } from '../data/format.ts';
import { useResource } from '../data/hooks.ts';
import { readList } from '../data/lists.ts';
import { type Query, runsLink, withQuery } from '../data/route.ts';
import { can, type RunAction } from '../data/run-actions.ts';
import { BULK_ACTIONS, BulkDialog } from './bulk-dialog.tsx';
import { RunsTable } from './runs-table.tsx';

const REFRESH_MS = 3000;
/** A count may read thousands of runs. */
const TOTAL_REFRESH_MS = 15_000;
const PAGE = { wanted: 50, maxPages: 5 };

const STATUSES = ['queued', 'running', 'waiting', 'done', 'failed', 'timeout', 'cancelled'] as const;

const STATES: [string, string][] = [
  ['', 'All'],
  ...STATUSES.map((status): [string, string] => [status, capitalized(statusName(status))]),
  ['stuck', 'Stuck delivery'],
];

const FILTER_NAMES: Partial<Record<string, string>> = {
  principal: 'Principal',
  agentId: 'Agent',
  model: 'Model',
  treeId: 'Tree',
  sessionKey: 'Session',
  deliveryStatus: 'Delivery',
  since: 'Since',
  until: 'Before',
};

type Filters = Partial<Record<string, string>>;

function FilterBar({ filters }: { filters: Filters }) {
  const { q = '', status, ...others } = filters;
  const link = (changed: Query) => runsLink({ ...filters, ...changed });
  const state = status ?? (filters.deliveryStatus === 'stuck' ? 'stuck' : '');
  const chips = Object.entries(others).filter(([name]) => name !== 'deliveryStatus' || state !== 'stuck');
  const choose = (chosen: string) => {
    const kept = state === 'stuck' ? undefined : filters.deliveryStatus;
    location.assign(
      link(chosen === 'stuck' ? { status: '', deliveryStatus: chosen } : { status: chosen, deliveryStatus: kept }),
    );
  };
  return (
    <div class="toolbar">
      <SearchBox label="Search tasks and results" value={q} onSearch={(text) => location.replace(link({ q: text }))} />
      <SegmentedControl label="Status" options={STATES} value={state} onChange={choose} />
      {chips.map(([name, value]) => (
        <a key={name} class="button chip" href={link({ [name]: '' })} title="Remove this filter">
          <span class="name">
            {FILTER_NAMES[name] ?? name}: {value}
          </span>
          <Icon name="close" />
        </a>
      ))}
    </div>
  );
}

function Results({ filters, cursor }: { filters: Filters; cursor: string | undefined }) {
  const { data, error } = useResource(withQuery('/runs', { ...filters, cursor }), {
    everyMs: REFRESH_MS,
    reader: () => readList<RunSummary>('runs', { ...filters, cursor }, PAGE),
  });
  const isWhole = data && !cursor && !data.nextCursor;
  const totalPath = data && !isWhole ? withQuery('/runs', { ...filters, total: 'true', limit: 1 }) : undefined;
  const counted = useResource<RunPage>(totalPath, { everyMs: TOTAL_REFRESH_MS }).data?.total;
  const total = isWhole ? { count: data.items.length, exact: true } : counted;
  const totalText = total && (total.exact ? plural(total.count, 'run') : `${formatInteger(total.count)}+ runs`);

  // A selected run stays selected when newer ones push it off the page.
  const [selection, setSelection] = useState<ReadonlyMap<string, RunSummary> | 'all'>(new Map());
  const [action, setAction] = useState<RunAction>();
  const shown = new Map(data?.items.map((run) => [run.runId, run]));
  const selected = selection === 'all' ? shown : new Map([...selection].map(([id, run]) => [id, shown.get(id) ?? run]));
  const select = (runs: RunSummary[], isSelected: boolean) => {
    const next = new Map(selected);
    for (const run of runs) isSelected ? next.set(run.runId, run) : next.delete(run.runId);
    setSelection(next);
  };
  const clear = () => setSelection(new Map());
  const readSelected = async () =>
    selection === 'all' ? (await readList<RunSummary>('runs', filters)).items : [...selected.values()];
  const offered = (Object.keys(BULK_ACTIONS) as RunAction[]).filter(
    (one) => (selection === 'all' && !filters.status) || selected.values().some((run) => can(one, run)),
  );

  return (
    <>
      <div class="toolbar summary">
        <p role="status">
          {selection === 'all' && `All ${totalText ?? 'runs'} selected`}
          {selection !== 'all' && (selected.size > 0 ? `${formatInteger(selected.size)} selected` : totalText)}
        </p>
        {selected.size > 0 && selection !== 'all' && !isWhole && (
          <button type="button" class="quiet" onClick={() => setSelection('all')}>
            Select all {totalText}
          </button>
        )}
        {offered.map((one) => (
          <button key={one} type="button" onClick={() => setAction(one)}>
            {BULK_ACTIONS[one].verb}…
          </button>
        ))}
      </div>
      <div class="card flush stacked">
        {!data && <Loading error={error} />}
        {data?.items.length === 0 && (
          <NoRuns isFiltered={Object.keys(filters).length > 0} hasOlder={!!data.nextCursor} />
        )}
        {data && data.items.length > 0 && (
          <RunsTable runs={data.items} isSelected={({ runId }) => selected.has(runId)} onSelect={select} />
        )}
      </div>
      <nav class="row end" aria-label="Pages of runs">
        {cursor && (
          <a class="button" href={runsLink(filters)}>
            Newest
          </a>
        )}
        {data?.nextCursor && (
          <a class="button" href={runsLink({ ...filters, cursor: data.nextCursor })}>
            Older
          </a>
        )}
      </nav>
      {action && (
        <BulkDialog action={action} readRuns={readSelected} onStart={clear} onClose={() => setAction(undefined)} />
      )}
    </>
  );
}

function NoRuns({ isFiltered, hasOlder }: { isFiltered: boolean; hasOlder: boolean }) {
  if (hasOlder) return <Empty title="None among the newest runs">Older ones may match.</Empty>;
  if (isFiltered) return <Empty title="No run matches">A search finds whole words.</Empty>;
  return <Empty title="No runs">Runs from sessions, HTTP and the queue all appear here.</Empty>;
}

export function RunsPage({ query }: { query: URLSearchParams }) {
  const { cursor, ...filters } = Object.fromEntries(query);
  return (
    <>
      <PageHeader title="Runs" />
      <div class="scroll padded stack">
        <FilterBar filters={filters} />
        <Results key={runsLink(filters)} filters={filters} cursor={cursor} />
      </div>
    </>
  );
}
