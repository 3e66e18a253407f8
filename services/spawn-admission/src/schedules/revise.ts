import type { Change, Schedule } from '@brood/shared';

/** How long a tick is left to its job. After that, the `schedule` work item makes the tick and mends the job scheduler. */
const JOB_GRACE_MS = 5000;

/** Saves a schedule, with the timer that notices a tick whose job did not come. */
export function saveSchedule(change: Change, before: Schedule, fields: Partial<Schedule>, max?: number): Schedule {
  const after = { ...before, ...fields, version: before.version + 1 };
  const { id, nextAt } = after;
  change.add({ type: 'reviseSchedule', before, after, max });
  if (nextAt === undefined) change.add({ type: 'dropTimer', kind: 'schedule', id });
  else change.add({ type: 'enqueue', kind: 'schedule', id, at: nextAt + JOB_GRACE_MS });
  return after;
}

/** Asks for the job scheduler to be made to match the record. */
export const requestReconcile = (change: Change, { id }: Schedule, at?: number): void =>
  change.add({ type: 'enqueue', kind: 'schedule', id, at });

export function removeSchedule(change: Change, schedule: Schedule): void {
  change.add({ type: 'reviseSchedule', before: schedule });
  change.add({ type: 'dropTimer', kind: 'schedule', id: schedule.id });
  requestReconcile(change, schedule);
}
