import { deliverToSchema, type RetryReceipt } from '@brood/shared';
import { z } from 'zod';
import { accepted, count, named, nextCursor, type Responses, type ShapeOf, text, time } from './common.ts';
import { party, run, summary, usage } from './record-schemas.ts';

const receipt = accepted.extend({
  childSessionKey: text,
  mode: z.enum(['run', 'session']),
  context: z.enum(['isolated', 'fork']),
  resolvedModel: text.optional(),
  resolvedProvider: text.optional(),
  note: text.optional(),
  warning: text.optional(),
  groupId: text.optional(),
  threadId: text.optional(),
  startAt: time.optional(),
  owner: party.optional(),
  sessionUrl: text.optional(),
});

const retryShape = {
  ...accepted.shape,
  sessionKey: text,
  retryOf: text,
  deliverTo: deliverToSchema.optional(),
  repeated: z.literal(true).optional().describe('The run had been retried before, and this is that retry'),
  note: text.optional(),
} satisfies ShapeOf<RetryReceipt>;

const usageTotal = usage.extend({ runs: count });
const usageGroup = usageTotal.extend(
  z.object({ principal: text, agent: text, model: text, day: z.iso.date() }).partial().shape,
);

export const RUN_RESPONSES: Responses = {
  'post /v1/spawns': named('SpawnReceipt', receipt),
  'get /v1/runs': named(
    'RunPage',
    z.object({ runs: z.array(summary), nextCursor, total: z.object({ count, exact: z.boolean() }).optional() }),
  ),
  'get /v1/runs/:id': run,
  'get /v1/usage': named('UsageReport', z.object({ groups: z.array(usageGroup), total: usageTotal })),
  'post /v1/runs/:id/cancel': run,
  'post /v1/runs/:id/retry': named('RetryReceipt', z.object(retryShape)),
  'post /v1/runs/:id/delivery/retry': named('Accepted', accepted),
};
