import type { ActivityView, FleetView } from '@brood/shared';
import { useState } from 'preact/hooks';
import { Chart } from '../components/chart.tsx';
import { PageHeader, SegmentedControl, Stat } from '../components/page.tsx';
import { ErrorMessage, Loading } from '../components/states.tsx';
import { write } from '../data/api.ts';
import { capitalized, duration, formatCompact, formatInteger, plural, statusName } from '../data/format.ts';
import { useAction, useResource } from '../data/hooks.ts';
import { type Query, runsLink } from '../data/route.ts';
import { EXECUTOR, loadsOf, Processes, Providers, Services, sum, Waits } from './fleet-tables.tsx';

const FLEET_REFRESH_MS = 1000;

const SPANS: [minutes: number, name: string][] = [
  [1, '1m'],
  [15, '15m'],
  [60, '1h'],
  [1440, '24h'],
];

/** A longer span costs more to count, and changes less from one reading to the next. */
const activityRefreshMs = (minutes: number): number => Math.min(Math.max(3000, minutes * 200), 60_000);

const OUTCOMES = ['done', 'failed', 'timeout', 'cancelled'] as const;

function Counts(fleet: FleetView) {
  const { running, queued, waiting, stuckDeliveries } = fleet.runs;
  const count = (name: string, value: number, filter: Query, tone?: string) => (
    <Stat name={name}>
      <a class={tone} href={runsLink(filter)}>
        {formatInteger(value)}
      </a>
    </Stat>
  );
  return (
    <dl class="card stats large">
      <Stat name="Executors">{loadsOf(fleet, EXECUTOR).length}</Stat>
      {count('Running', running, { status: 'running' })}
      {count('Queued', queued, { status: 'queued' })}
      {count('Waiting', waiting, { status: 'waiting' })}
      {count(
        'Stuck deliveries',
        stuckDeliveries,
        { deliveryStatus: 'stuck' },
        stuckDeliveries > 0 ? 'failed' : undefined,
      )}
    </dl>
  );
}

function Activity({ bucketMs, buckets }: ActivityView) {
  const times = buckets.map(({ at }) => at);
  const latency = (title: string, field: 'queuedMs' | 'durationMs') => {
    const series = [
      { name: 'p90', tone: 'waiting', values: buckets.map((bucket) => bucket[field]?.p90) },
      { name: 'median', tone: 'running', values: buckets.map((bucket) => bucket[field]?.p50) },
    ];
    return <Chart title={title} kind="lines" times={times} series={series} format={duration} />;
  };
  const outcomes = OUTCOMES.map((status) => ({
    name: capitalized(statusName(status)),
    tone: status === 'timeout' ? 'waiting' : status,
    values: buckets.map((bucket) => bucket[status]),
  }));
  return (
    <>
      <dl class="card stats large">
        {outcomes.map(({ name, values }) => (
          <Stat key={name} name={name}>
            {formatInteger(sum(values))}
          </Stat>
        ))}
      </dl>
      <Chart
        title={`Runs ended per ${duration(bucketMs)}`}
        kind="bars"
        times={times}
        series={outcomes}
        format={formatCompact}
      />
      <div class="pair">
        {latency('Time to start', 'queuedMs')}
        {latency('Time from start to end', 'durationMs')}
      </div>
    </>
  );
}

const problemsOf = ({ members, blocked }: FleetView): string[] => [
  ...blocked.map(({ count, reason }) => `${plural(count, 'item')} waiting for ${reason}`),
  ...new Set(members.flatMap(({ config }) => (config.error ? `A reload was refused: ${config.error}` : []))),
];

export function FleetPage() {
  const [minutes, setMinutes] = useState(15);
  const { data: fleet, error } = useResource<FleetView>('/fleet', { everyMs: FLEET_REFRESH_MS });
  const activity = useResource<ActivityView>(`/fleet/activity?minutes=${minutes}`, {
    everyMs: activityRefreshMs(minutes),
  });
  const board = useAction();
  const openBoard = () =>
    board.run(async () => location.assign((await write<{ path: string }>('POST', '/fleet/board')).path));

  return (
    <>
      <PageHeader title="Fleet">
        {fleet && (
          <button type="button" onClick={openBoard}>
            Bull Board
          </button>
        )}
      </PageHeader>
      {fleet ? (
        <section class="scroll padded stack" aria-label="Fleet">
          <ErrorMessage error={board.error} />
          {problemsOf(fleet).map((problem) => (
            <ErrorMessage key={problem} error={problem} />
          ))}
          <Counts {...fleet} />
          <div class="pair">
            <div class="card flush">
              <Waits {...fleet} />
            </div>
            <div class="card flush">
              <Providers {...fleet} />
            </div>
          </div>
          <div class="toolbar">
            <h2>Runs that ended in the last</h2>
            <SegmentedControl label="Time span" options={SPANS} value={minutes} onChange={setMinutes} />
          </div>
          {activity.data ? <Activity {...activity.data} /> : <Loading error={activity.error} />}
          <div class="pair">
            <div class="card flush">
              <Services {...fleet} />
            </div>
            <div class="card flush">
              <Processes {...fleet} />
            </div>
          </div>
        </section>
      ) : (
        <Loading error={error} />
      )}
    </>
  );
}
