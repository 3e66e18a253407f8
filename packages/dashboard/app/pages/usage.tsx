import type { UsageDimension, UsageGroup, UsageReport } from '@brood/shared';
import { Chart } from '../components/chart.tsx';
import { PageHeader, SegmentedControl, Stat } from '../components/page.tsx';
import { Empty, Loading } from '../components/states.tsx';
import { type Column, Table } from '../components/table.tsx';
import { now } from '../data/clock.ts';
import { dollars, formatCompact, formatInteger } from '../data/format.ts';
import { useResource } from '../data/hooks.ts';
import { runsLink, withQuery } from '../data/route.ts';

const REFRESH_MS = 10_000;
const DAY_MS = 86_400_000;
const MAX_ROWS = 500;
/** A chart's axis has whole numbers. */
const UNITS_PER_USD = 10_000;

const SPANS: [number, string][] = [
  [1, 'Today'],
  [7, '7 days'],
  [30, '30 days'],
  [365, 'Year'],
];

const DIMENSIONS = { principal: 'Principal', agent: 'Agent', model: 'Model', day: 'Day' } as const;
const DIMENSION_NAMES = Object.keys(DIMENSIONS) as UsageDimension[];

const dayOf = (at: number): string => new Date(at).toISOString().slice(0, 10);

function Charts({ from, days, groups }: { from: number; days: number; groups: UsageGroup[] }) {
  const times = Array.from({ length: days }, (_, index) => from + index * DAY_MS);
  const byDay = new Map(groups.map((group) => [group.day, group]));
  const series = (name: string, tone: string, value: (group: UsageGroup) => number) => ({
    name,
    tone,
    values: times.map((at) => byDay.get(dayOf(at))).map((group) => (group ? value(group) : 0)),
  });
  const common = { kind: 'bars', times, formatTime: dayOf } as const;
  return (
    <div class="pair">
      <Chart
        {...common}
        title="Cost per day"
        series={[series('cost', 'running', ({ usd }) => usd * UNITS_PER_USD)]}
        format={(units) => dollars(units / UNITS_PER_USD)}
      />
      <Chart
        {...common}
        title="Tokens per day"
        series={[
          series('cached', 'queued', ({ cachedInputTokens }) => cachedInputTokens),
          series('other input', 'running', (group) => group.inputTokens - group.cachedInputTokens),
          series('output', 'done', ({ outputTokens }) => outputTokens),
        ]}
        format={formatCompact}
      />
    </div>
  );
}

function Groups({ groups, groupBy, since }: { groups: UsageGroup[]; groupBy: UsageDimension[]; since: string }) {
  const runsOf = ({ principal, agent, model, day }: UsageGroup) =>
    runsLink({ principal, agentId: agent, model, since: day ?? since, until: day && dayOf(Date.parse(day) + DAY_MS) });
  const tokens = (name: string, field: keyof UsageGroup & `${string}Tokens`, extra = ''): Column<UsageGroup> => ({
    name,
    class: `right ${extra}`,
    cell: (group) => <span title={formatInteger(group[field])}>{formatCompact(group[field])}</span>,
  });
  const columns: Column<UsageGroup>[] = [
    ...groupBy.map((name) => ({ name: DIMENSIONS[name], cell: (group: UsageGroup) => group[name] })),
    { name: 'Runs', class: 'right rest', cell: (group) => <a href={runsOf(group)}>{formatInteger(group.runs)}</a> },
    tokens('Input', 'inputTokens', 'optional'),
    tokens('Of that, cached', 'cachedInputTokens', 'optional'),
    tokens('Output', 'outputTokens', 'optional'),
    tokens('Tokens', 'totalTokens'),
    { name: 'Cost', class: 'right', cell: ({ usd }) => dollars(usd) },
  ];
  const sorted = groups.toSorted(
    (a, b) => (b.day ?? '').localeCompare(a.day ?? '') || b.usd - a.usd || b.totalTokens - a.totalTokens,
  );
  const keyOf = (group: UsageGroup) => JSON.stringify(groupBy.map((name) => group[name]));
  return (
    <>
      <div class="card flush">
        <Table label="Usage" columns={columns} rows={sorted.slice(0, MAX_ROWS)} keyOf={keyOf} />
      </div>
      {groups.length > MAX_ROWS && (
        <p class="muted">
          These are the first {MAX_ROWS} of {formatInteger(groups.length)} rows. <code>brood usage</code> prints them
          all.
        </p>
      )}
    </>
  );
}

export function UsagePage({ query }: { query: URLSearchParams }) {
  const days = SPANS.find(([span]) => String(span) === query.get('days'))?.[0] ?? 30;
  const asked = DIMENSION_NAMES.filter((name) => query.get('by')?.split(',').includes(name));
  const groupBy: UsageDimension[] = asked.length > 0 ? asked : ['principal'];
  const show = (changed: { days?: number; by?: string }) =>
    location.assign(withQuery('#/usage', { days, by: groupBy.join(), ...changed }));
  const toggle = (name: UsageDimension) =>
    show({ by: [...new Set(groupBy).symmetricDifference(new Set([name]))].join() });

  const since = dayOf(now.peek() - (days - 1) * DAY_MS);
  const report = (by: string) => withQuery('/usage', { since, groupBy: by });
  const daily = useResource<UsageReport>(report('day'), { everyMs: REFRESH_MS });
  const grouped = useResource<UsageReport>(report(groupBy.join()), { everyMs: REFRESH_MS });
  const total = daily.data?.total;

  return (
    <>
      <PageHeader title="Usage">
        <SegmentedControl label="Time span" options={SPANS} value={days} onChange={(span) => show({ days: span })} />
      </PageHeader>
      {!daily.data && <Loading error={daily.error} />}
      {daily.data?.groups.length === 0 && <Empty title="Nothing was used">No run called a model since {since}.</Empty>}
      {total && !!daily.data?.groups.length && (
        <div class="scroll padded stack">
          <dl class="card stats large">
            <Stat name="Cost">{dollars(total.usd)}</Stat>
            <Stat name="Tokens">{formatCompact(total.totalTokens)}</Stat>
            <Stat name="Input from cache">
              {Math.round((100 * total.cachedInputTokens) / Math.max(1, total.inputTokens))}%
            </Stat>
            <Stat name="Runs">{formatInteger(total.runs)}</Stat>
          </dl>
          {days > 1 && <Charts from={Date.parse(since)} days={days} groups={daily.data.groups} />}
          <div class="toolbar">
            <h2>Group by</h2>
            <fieldset class="choice" aria-label="Group by">
              {DIMENSION_NAMES.map((name) => (
                <button key={name} type="button" aria-pressed={groupBy.includes(name)} onClick={() => toggle(name)}>
                  {DIMENSIONS[name]}
                </button>
              ))}
            </fieldset>
          </div>
          {grouped.data ? (
            <Groups groups={grouped.data.groups} groupBy={groupBy} since={since} />
          ) : (
            <Loading error={grouped.error} />
          )}
          <p class="muted">
            Days are in UTC. A model with no known price costs nothing here, and a call that was stopped before it
            reported its use is not counted.
          </p>
        </div>
      )}
    </>
  );
}
