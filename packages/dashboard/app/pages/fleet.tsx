import type { ActivityBucket, ActivityView, FleetView, ProviderStatus } from '@brood/shared';
import { useState } from 'preact/hooks';
import { Chart } from '../components/chart.tsx';
import { PageHeader, SegmentedControl, Stat } from '../components/page.tsx';
import { ErrorMessage, Loading } from '../components/states.tsx';
import { write } from '../data/api.ts';
import { duration, formatCompact, formatInteger, plural } from '../data/format.ts';
import { useAction, useResource } from '../data/hooks.ts';

const FLEET_REFRESH_MS = 1000;
const ACTIVITY_REFRESH_MS = 5000;
const EXECUTOR = 'run-executor';

const SPANS: [number, string][] = [
  [1, '1m'],
  [15, '15m'],
  [60, '1h'],
  [1440, '24h'],
];

const OUTCOMES = [
  ['done', 'done'],
  ['failed', 'failed'],
  ['cancelled', 'cancelled'],
  ['timeout', 'waiting'],
] as const;

function loadsOf({ members }: FleetView, service: string): number[] {
  return members.flatMap(({ services }) => services[service] ?? []);
}

const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);

function Charts({ bucketMs, buckets }: ActivityView) {
  const times = buckets.map(({ at }) => at);
  const latency = (title: string, field: 'queuedMs' | 'durationMs') => {
    const series = [
      { name: 'p90', tone: 'waiting', values: buckets.map((bucket) => bucket[field]?.p90) },
      { name: 'median', tone: 'running', values: buckets.map((bucket) => bucket[field]?.p50) },
    ];
    return <Chart title={title} kind="lines" times={times} series={series} format={duration} />;
  };
  const outcomes = OUTCOMES.map(([name, tone]) => ({ name, tone, values: buckets.map((bucket) => bucket[name]) }));
  return (
    <>
      <Chart
        title={`Runs admitted per ${duration(bucketMs)}`}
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

const Services = ({ fleet }: { fleet: FleetView }) => (
  <table class="grid" aria-label="Services">
    <thead>
      <tr>
        <th>Service</th>
        <th class="right">Replicas</th>
        <th class="right">In progress</th>
        <th class="right">Queued</th>
      </tr>
    </thead>
    <tbody>
      {Object.keys(fleet.depths)
        .sort()
        .map((service) => (
          <tr key={service}>
            <td class="fill">{service}</td>
            <td class="right">{loadsOf(fleet, service).length || <span class="status failed">none</span>}</td>
            <td class="right">{formatInteger(sum(loadsOf(fleet, service)))}</td>
            <td class="right">{formatInteger(fleet.depths[service] ?? 0)}</td>
          </tr>
        ))}
    </tbody>
  </table>
);

const Processes = ({ fleet: { members, now } }: { fleet: FleetView }) => (
  <table class="grid" aria-label="Processes">
    <thead>
      <tr>
        <th>Process</th>
        <th>Version</th>
        <th>Configuration</th>
        <th class="right">Turns</th>
        <th class="right">Last heard</th>
      </tr>
    </thead>
    <tbody>
      {members
        .toSorted((a, b) => (a.name + a.id).localeCompare(b.name + b.id))
        .map(({ id, name, host, services, heardAt, version, config, folders }) => (
          <tr key={id}>
            <td
              class="fill"
              title={[Object.keys(services).join(', '), ...folders.map(({ id, path }) => `${path} (${id})`)].join('\n')}
            >
              {name} <span class="muted">on {host}</span>
            </td>
            <td>{version}</td>
            <td title={`Loaded ${duration(now - config.loadedAt)} ago. Agents: ${config.names.agent?.join(', ')}`}>
              <code>{config.id}</code>
            </td>
            <td class="right">{services[EXECUTOR] ?? '–'}</td>
            <td class="right muted">{now - heardAt < 2000 ? 'now' : `${duration(now - heardAt)} ago`}</td>
          </tr>
        ))}
    </tbody>
  </table>
);

function ModelNotice({ model, cause, reason, callsPerSecond, waiting }: ProviderStatus) {
  const rate = callsPerSecond ? `, at ${formatCompact(callsPerSecond)} calls a second` : '';
  const text = `${plural(waiting, 'run')} waiting for ${model}${rate}: ${reason}`;
  return cause === 'busy' || cause === 'rate_limit' ? <p class="muted">{text}</p> : <ErrorMessage error={text} />;
}

const problemsOf = ({ members, blocked }: FleetView): string[] => [
  ...blocked.map(({ count, reason }) => `${plural(count, 'item')} waiting for ${reason}`),
  ...new Set(members.flatMap(({ config }) => (config.error ? `A reload was refused: ${config.error}` : []))),
];

export function FleetPage() {
  const [minutes, setMinutes] = useState(15);
  const { data: fleet, error } = useResource<FleetView>('/fleet', { everyMs: FLEET_REFRESH_MS });
  const activity = useResource<ActivityView>(`/fleet/activity?minutes=${minutes}`, { everyMs: ACTIVITY_REFRESH_MS });
  const board = useAction();
  const openBoard = () =>
    board.run(async () => location.assign((await write<{ path: string }>('POST', '/fleet/board')).path));
  const total = (count: (bucket: ActivityBucket) => number) =>
    activity.data ? formatInteger(sum(activity.data.buckets.map(count))) : '–';
  const span = SPANS.find(([value]) => value === minutes)?.[1];

  return (
    <>
      <PageHeader title="Fleet">
        <SegmentedControl label="Time span" options={SPANS} value={minutes} onChange={setMinutes} />
        <button type="button" onClick={openBoard}>
          Bull Board
        </button>
      </PageHeader>
      {fleet ? (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: nothing in it takes the focus, and the keyboard must scroll it
        <section class="scroll padded stack" aria-label="Fleet" tabIndex={0}>
          <ErrorMessage error={board.error} />
          {problemsOf(fleet).map((problem) => (
            <ErrorMessage key={problem} error={problem} />
          ))}
          {fleet.providers.map((status) => (
            <ModelNotice key={status.model} {...status} />
          ))}
          <dl class="card stats large">
            <Stat name="Executors">{loadsOf(fleet, EXECUTOR).length}</Stat>
            <Stat name="Turns running">{formatInteger(sum(loadsOf(fleet, EXECUTOR)))}</Stat>
            <Stat name="Turns queued">{formatInteger(fleet.depths[EXECUTOR] ?? 0)}</Stat>
            <Stat name={`Done in ${span}`}>{total(({ done }) => done)}</Stat>
            <Stat name={`Failed in ${span}`}>{total(({ failed }) => failed)}</Stat>
          </dl>
          {activity.data ? <Charts {...activity.data} /> : <Loading error={activity.error} />}
          <div class="pair">
            <div class="card flush">
              <Services fleet={fleet} />
            </div>
            <div class="card flush">
              <Processes fleet={fleet} />
            </div>
          </div>
        </section>
      ) : (
        <Loading error={error} />
      )}
    </>
  );
}
