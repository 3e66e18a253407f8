// Schedules as the outside makes and sees them.
import { z } from 'zod';
import { LIMITS } from '../limits.ts';
import type { Run } from '../records/run.ts';
import type { Schedule, Tick } from '../records/schedule.ts';
import { shortText } from '../validation/text-fields.ts';
import { type RunSummary, runSummary } from './views.ts';

export const scheduleIdSchema = z.uuid('must be a schedule id');

const maxDelaySeconds = z.int().min(10).describe('A tick that cannot be made within this time is skipped.');

const fields = z.strictObject({
  cron: shortText.describe('Five fields, or six with seconds first; or a name such as @daily.'),
  timeZone: shortText.describe('An IANA name, such as Europe/Berlin. Default: UTC.'),
  spawn: z
    .record(z.string(), z.unknown())
    .refine(
      (spawn) => Buffer.byteLength(JSON.stringify(spawn)) <= LIMITS.scheduledSpawnBytes,
      `must be at most ${LIMITS.scheduledSpawnBytes} bytes`,
    )
    .describe('The body of POST /v1/spawns, without startAt.'),
  overlap: z.enum(['skip', 'allow']).describe('While the last run is unfinished. Default: skip.'),
  maxDelaySeconds,
  paused: z.boolean(),
});

export const createScheduleSchema = fields.partial().required({ cron: true, spawn: true });
export const updateScheduleSchema = fields.extend({ maxDelaySeconds: maxDelaySeconds.nullable() }).partial();

export interface ScheduleView extends Pick<Schedule, 'cron' | 'timeZone' | 'spawn' | 'overlap' | 'maxDelaySeconds'> {
  scheduleId: string;
  principal: string;
  paused: boolean;
  createdAt: number;
  nextTickAt?: number;
  lastTick?: Tick;
  /** The newest run that it started, as that stands now. */
  lastRun?: RunSummary;
}

export function scheduleView(schedule: Schedule, lastRun?: Run): ScheduleView {
  const { id, principalId, cron, timeZone, spawn, overlap, maxDelaySeconds, createdAt, nextAt, lastTick } = schedule;
  return {
    scheduleId: id,
    principal: principalId,
    cron,
    timeZone,
    spawn,
    overlap,
    maxDelaySeconds,
    paused: nextAt === undefined,
    createdAt,
    nextTickAt: nextAt,
    lastTick,
    lastRun: lastRun && runSummary(lastRun),
  };
}
