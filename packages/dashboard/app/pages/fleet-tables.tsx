import type { FleetView, MemberView, ProviderStatus, ProviderWaitCause, WaitingFor } from '@brood/shared';
import { Icon } from '../components/icon.tsx';
import { type Column, Table } from '../components/table.tsx';
import { clockTime, duration, formatCompact, formatInteger } from '../data/format.ts';

export const EXECUTOR = 'run-executor';

export const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);

/** How many items each replica of a service is working on. */
export const loadsOf = ({ members }: FleetView, service: string): number[] =>
  members.flatMap(({ services }) => services[service] ?? []);

const PROVIDER_STATES: Record<ProviderWaitCause, [name: string, tone: 'failed' | 'waiting']> = {
  outage: ['Down', 'failed'],
  key: ['Key rejected', 'failed'],
  quota: ['Quota spent', 'failed'],
  rate_limit: ['Rate limited', 'waiting'],
  busy: ['Busy', 'waiting'],
  error: ['Retrying', 'waiting'],
};

export function Providers({ providers }: FleetView) {
  if (providers.length === 0) return <p class="all-clear">No provider is holding calls back.</p>;
  const columns: Column<ProviderStatus>[] = [
    {
      name: 'Model',
      class: 'fill',
      cell: ({ model, reason, callsPerSecond, since }) => (
        <>
          {model}
          <p class="detail whole">
            {since !== undefined && `Since ${clockTime(since)}, `}
            {reason}
            {callsPerSecond !== undefined && ` (held to ${formatCompact(callsPerSecond)} calls a second)`}
          </p>
        </>
      ),
    },
    {
      name: 'State',
      cell: ({ cause }) => (
        <span class={`status ${PROVIDER_STATES[cause][1]}`}>
          <Icon name={PROVIDER_STATES[cause][1]} />
          {PROVIDER_STATES[cause][0]}
        </span>
      ),
    },
    { name: 'Waiting', class: 'right', cell: ({ waiting }) => formatInteger(waiting) },
  ];
  return <Table label="Providers" columns={columns} rows={providers} keyOf={({ model }) => model} />;
}

const WAITS: Record<WaitingFor, string> = {
  start: 'their start time',
  results: "their children's results",
  message: 'a message',
  calls: 'a tool call',
  approval: 'a person to decide or answer',
  provider: 'a model provider',
  budget: 'budget that other calls have reserved',
  history: 'the history database',
  machine: "another session's worktree or machine",
  folder: 'a process that sees their folder',
  configuration: 'a process that has their configuration',
};

export function Waits({ runs: { queued, waitingFor }, depths }: FleetView) {
  const ready = Math.min(queued, depths[EXECUTOR] ?? 0);
  const waits: [string, number][] = [
    ['Queued for a free executor slot', ready],
    ['Queued behind a concurrency limit, an earlier run or a set-up', queued - ready],
    ...Object.entries(waitingFor).map(([reason, count]): [string, number] => [
      `Waiting for ${WAITS[reason as WaitingFor]}`,
      count,
    ]),
  ];
  const rows = waits.filter(([, count]) => count > 0);
  if (rows.length === 0) return <p class="all-clear">No run is queued or waiting.</p>;
  const columns: Column<[string, number]>[] = [
    { name: 'Why runs are not running', class: 'fill whole', cell: ([reason]) => reason },
    { name: 'Runs', class: 'right', cell: ([, count]) => formatInteger(count) },
  ];
  return <Table label="Waits" columns={columns} rows={rows} keyOf={([reason]) => reason} />;
}

export function Services(fleet: FleetView) {
  const columns: Column<string>[] = [
    { name: 'Service', class: 'fill whole', cell: (service) => service },
    {
      name: 'Replicas',
      class: 'right',
      cell: (service) => loadsOf(fleet, service).length || <span class="status failed">none</span>,
    },
    { name: 'Busy with', class: 'right', cell: (service) => formatInteger(sum(loadsOf(fleet, service))) },
    { name: 'Ready', class: 'right', cell: (service) => formatInteger(fleet.depths[service] ?? 0) },
  ];
  return <Table label="Services" columns={columns} rows={Object.keys(fleet.depths).sort()} keyOf={String} />;
}

export function Processes({ members, now }: FleetView) {
  const columns: Column<MemberView>[] = [
    {
      name: 'Process',
      class: 'fill',
      cell: ({ name, host, services, folders, version, config }) => (
        <>
          <span
            title={[Object.keys(services).join(', '), ...folders.map(({ id, path }) => `${path} (${id})`)].join('\n')}
          >
            {name} <span class="muted">on {host}</span>
          </span>
          <p
            class="detail"
            title={`Loaded ${duration(now - config.loadedAt)} ago. Agents: ${config.names.agent?.join(', ')}`}
          >
            {version} · configuration <code>{config.id}</code>
          </p>
        </>
      ),
    },
    { name: 'Turns', class: 'right', cell: ({ services }) => services[EXECUTOR] ?? '–' },
    {
      name: 'Last heard',
      class: 'right muted',
      cell: ({ heardAt }) => (now - heardAt < 2000 ? 'now' : `${duration(now - heardAt)} ago`),
    },
  ];
  const rows = members.toSorted((a, b) => (a.name + a.id).localeCompare(b.name + b.id));
  return <Table label="Processes" columns={columns} rows={rows} keyOf={({ id }) => id} />;
}
