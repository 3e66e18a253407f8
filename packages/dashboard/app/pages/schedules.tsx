import type { ScheduleView } from '@brood/shared';
import { PageHeader } from '../components/page.tsx';
import { Empty, ErrorMessage, Loading, Status } from '../components/states.tsx';
import { type Column, Table } from '../components/table.tsx';
import { write } from '../data/api.ts';
import { shortTime } from '../data/format.ts';
import { useAction, useResource } from '../data/hooks.ts';
import { sessionLink, withQuery } from '../data/route.ts';
import { mayControl } from '../data/self.ts';

const REFRESH_MS = 5000;

const Task = ({ spawn, cron, timeZone, lastTick }: ScheduleView) => (
  <>
    <b>{String(spawn.label ?? spawn.task)}</b>
    <p class="detail">
      <code>{cron}</code> in {timeZone}
      {lastTick?.error && ` · The last tick was ${lastTick.outcome}: ${lastTick.error}`}
    </p>
  </>
);

export function SchedulesPage({ query }: { query: URLSearchParams }) {
  const path = withQuery('/schedules', { cursor: query.get('cursor') });
  const { data, error } = useResource<{ schedules: ScheduleView[]; nextCursor?: string }>(path, {
    everyMs: REFRESH_MS,
  });
  const action = useAction();
  const togglePause = ({ scheduleId, paused }: ScheduleView) =>
    action.run(() => write('PATCH', `/schedules/${scheduleId}`, { paused: !paused }));
  const columns: Column<ScheduleView>[] = [
    { name: 'Task', class: 'fill', cell: Task },
    { name: 'Principal', class: 'optional', cell: ({ principal }) => principal },
    {
      name: 'Last run',
      cell: ({ lastRun }) =>
        lastRun && (
          <a href={sessionLink(lastRun.sessionKey, lastRun.runId)}>
            <Status run={lastRun} />
          </a>
        ),
    },
    { name: 'Next tick', cell: ({ nextTickAt }) => (nextTickAt ? shortTime(nextTickAt) : 'Paused') },
  ];
  if (data?.schedules.some(mayControl))
    columns.push({
      name: 'Action',
      cell: (schedule) =>
        mayControl(schedule) && (
          <button type="button" onClick={() => togglePause(schedule)}>
            {schedule.paused ? 'Resume' : 'Pause'}
          </button>
        ),
    });

  return (
    <>
      <PageHeader title="Schedules" />
      <div class="scroll padded stack">
        <ErrorMessage error={action.error} />
        <div class="card flush stacked">
          {!data && <Loading error={error} />}
          {data?.schedules.length === 0 && (
            <Empty title="No schedules">
              <code>brood schedule add</code> makes one.
            </Empty>
          )}
          {data && data.schedules.length > 0 && (
            <Table label="Schedules" columns={columns} rows={data.schedules} keyOf={({ scheduleId }) => scheduleId} />
          )}
        </div>
        {data?.nextCursor && (
          <a class="button end" href={withQuery('#/schedules', { cursor: data.nextCursor })}>
            Older
          </a>
        )}
      </div>
    </>
  );
}
