import type { RunSummary } from '@brood/shared';
import { PageHeader, SegmentedControl } from '../components/page.tsx';
import { Empty, Loading, Status } from '../components/states.tsx';
import { now } from '../data/clock.ts';
import { dollars, duration, formatCompact, fullTime, runTitle } from '../data/format.ts';
import { useResource } from '../data/hooks.ts';
import { sessionLink, withQuery } from '../data/route.ts';
import { Delivery } from '../tasks/delivery.tsx';

const REFRESH_MS = 3000;
const PAGE_SIZE = 50;

const STATUSES: [string, string][] = [
  ['', 'All'],
  ['queued', 'Queued'],
  ['running', 'Running'],
  ['waiting', 'Waiting'],
  ['done', 'Done'],
  ['failed', 'Failed'],
  ['timeout', 'Timed out'],
  ['cancelled', 'Cancelled'],
];

const Row = ({ run }: { run: RunSummary }) => (
  <tr>
    <td class="fill">
      <a href={sessionLink(run.sessionKey, run.runId)}>{runTitle(run)}</a>
    </td>
    <td>
      <Status run={run} />
    </td>
    <td class="optional">{run.agentId}</td>
    <td class="optional">
      <Delivery run={run} />
    </td>
    <td class="optional muted">{fullTime(run.createdAt)}</td>
    <td class="right optional">{duration((run.endedAt ?? now.value) - run.createdAt)}</td>
    <td class="right optional">{formatCompact(run.usage.totalTokens)}</td>
    <td class="right optional">{dollars(run.usage.usd)}</td>
  </tr>
);

const Table = ({ runs }: { runs: RunSummary[] }) => (
  <table class="grid">
    <thead>
      <tr>
        <th>Task</th>
        <th>Status</th>
        <th class="optional">Agent</th>
        <th class="optional">Delivery</th>
        <th class="optional">Admitted</th>
        <th class="right optional">Time</th>
        <th class="right optional">Tokens</th>
        <th class="right optional">Cost</th>
      </tr>
    </thead>
    <tbody>
      {runs.map((run) => (
        <Row key={run.runId} run={run} />
      ))}
    </tbody>
  </table>
);

export function RunsPage({ query }: { query: URLSearchParams }) {
  const { cursor, ...filters } = Object.fromEntries(query);
  const path = withQuery('/runs', { ...filters, cursor, limit: PAGE_SIZE });
  const { data, error } = useResource<{ runs: RunSummary[]; nextCursor?: string }>(path, { everyMs: REFRESH_MS });
  const link = (changed: Record<string, string | undefined>) => withQuery('#/runs', { ...filters, ...changed });
  const scope = filters.treeId ? 'one tree' : filters.sessionKey && 'one session';

  return (
    <>
      <PageHeader title="Runs" facts={scope && <a href="#/runs">Of {scope}. Show all</a>} />
      <div class="scroll padded stack">
        <SegmentedControl
          label="Status"
          options={STATUSES}
          value={filters.status ?? ''}
          onChange={(status) => location.assign(link({ status }))}
        />
        <div class="card flush">
          {!data && <Loading error={error} />}
          {data?.runs.length === 0 && (
            <Empty title={data.nextCursor ? 'None among these runs' : 'No runs'}>
              {data.nextCursor ? 'Older ones may match.' : 'Runs from sessions, HTTP and the queue all appear here.'}
            </Empty>
          )}
          {data && data.runs.length > 0 && <Table runs={data.runs} />}
        </div>
        <nav class="row end" aria-label="Pages of runs">
          {cursor && (
            <a class="button" href={link({})}>
              Newest
            </a>
          )}
          {data?.nextCursor && (
            <a class="button" href={link({ cursor: data.nextCursor })}>
              Older
            </a>
          )}
        </nav>
      </div>
    </>
  );
}
