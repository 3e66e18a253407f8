import { PROVIDER_WAIT_CAUSES } from '@brood/shared';
import { z } from 'zod';
import { count, counts, named, type Responses, text, time } from './common.ts';

const quantiles = z.object({ p50: count, p90: count }).optional();
const member = z.object({
  id: text,
  name: text,
  host: text,
  services: counts,
  heardAt: time,
  version: text,
  config: z.object({
    id: text,
    loadedAt: time,
    names: z.record(text, z.array(text)),
    error: text.optional(),
    needsRestart: z.array(text).optional(),
  }),
  folders: z.array(z.object({ id: text, path: text })),
});

const bucket = z.object({
  at: time,
  done: count,
  failed: count,
  timeout: count,
  cancelled: count,
  queuedMs: quantiles,
  durationMs: quantiles,
});

const findings = z
  .array(z.object({ check: text, status: z.enum(['ok', 'warn', 'fail']), detail: text, fix: text.optional() }))
  .optional()
  .describe('Absent if the process did not answer');

export const FLEET_RESPONSES: Responses = {
  'get /v1/fleet': named(
    'Fleet',
    z.object({
      now: time,
      runs: z.object({ queued: count, running: count, waiting: count, waitingFor: counts, stuckDeliveries: count }),
      members: z.array(member),
      depths: counts,
      blocked: z.array(z.object({ service: text, count, for: z.enum(['folder', 'configuration']), reason: text })),
      providers: z.array(
        z.object({
          model: text,
          cause: z.enum(PROVIDER_WAIT_CAUSES),
          reason: text,
          since: time.optional(),
          callsPerSecond: z.number().optional(),
          waiting: count,
        }),
      ),
    }),
  ),
  'post /v1/fleet/reload': named(
    'Reload',
    z.object({ members: z.array(member.extend({ outcome: z.enum(['reloaded', 'refused', 'no_answer']) })) }),
  ),
  'get /v1/fleet/checks': named('Checks', z.object({ members: z.array(member.extend({ findings })) })),
  'get /v1/fleet/activity': named('Activity', z.object({ bucketMs: count, buckets: z.array(bucket) })),
  'post /v1/fleet/board': named('Board', z.object({ path: text })),
};
