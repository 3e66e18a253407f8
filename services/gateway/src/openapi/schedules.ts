import type { ScheduleView } from '@brood/shared';
import { z } from 'zod';
import { count, named, nextCursor, type Responses, type ShapeOf, text, time } from './common.ts';
import { summary } from './record-schemas.ts';

const scheduleShape = {
  scheduleId: text,
  principal: text,
  cron: text,
  timeZone: text,
  spawn: z.record(text, z.unknown()),
  overlap: z.enum(['skip', 'allow']),
  maxDelaySeconds: count.optional(),
  paused: z.boolean(),
  createdAt: time,
  nextTickAt: time.optional(),
  lastTick: z
    .object({
      at: time,
      outcome: z.enum(['started', 'skipped', 'refused']),
      runId: text.optional(),
      warning: text.optional(),
      code: text.optional(),
      error: text.optional(),
      missedSince: time.optional().describe('The ticks from then up to this one were missed'),
    })
    .optional(),
  lastRun: summary.optional(),
} satisfies ShapeOf<ScheduleView>;
const schedule = named('Schedule', z.object(scheduleShape));

export const SCHEDULE_RESPONSES: Responses = {
  'post /v1/schedules': schedule,
  'get /v1/schedules': named('SchedulePage', z.object({ schedules: z.array(schedule), nextCursor })),
  'get /v1/schedules/:id': schedule,
  'patch /v1/schedules/:id': schedule,
  'delete /v1/schedules/:id': named('DeletedSchedule', z.object({ scheduleId: text, deleted: z.literal(true) })),
};
