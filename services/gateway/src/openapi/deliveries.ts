// What is sent to a queue, a webhook or a channel. A new type of delivery does not compile until it is described here.
import type { Outbound } from '@brood/shared';
import { z } from 'zod';
import { approvalKinds } from './approvals.ts';
import { named, refusal, text, time } from './common.ts';
import { budget } from './principals.ts';
import { run, runCode } from './record-schemas.ts';

const toRequester = {
  metadata: z.unknown().optional().describe('As the request gave it'),
  idempotencyKey: text.optional(),
};

const toChannel = {
  channel: text,
  group: text.optional(),
  peer: text.optional(),
  thread: text.optional(),
  sessionKey: text,
  at: time,
};

/** `shapes` are the forms that it can take. */
function delivery(type: Outbound['type'], summary: string, ...shapes: z.ZodRawShape[]) {
  const common = { type: z.literal(type), deliveryId: text.describe('The same each time that it is sent') };
  const forms = shapes.map((shape) => z.object({ ...common, ...shape }));
  const id = `${type.replace(/(?:^|_)(\w)/g, (_, letter) => letter.toUpperCase())}Delivery`;
  return { summary, schema: named(id, forms.length === 1 && forms[0] ? forms[0] : z.union(forms)) };
}

const reply = { runId: text.optional(), sessionKey: text, text };
const progress = { ...toChannel, runId: text };
const spawned = z.array(z.object({ runId: text, label: text.optional() }));

export const DELIVERIES = {
  completed: delivery('completed', 'A run has ended, however it did', run.shape),
  paused: delivery('paused', 'A child waits for a message', { ...run.shape, acknowledgment: text.optional() }),
  approval: delivery(
    'approval',
    'A tool call or a question waits for a person. Decide it with POST /v1/approvals/{id}, or the job `decide`',
    ...approvalKinds.map(({ shape }) => ({ ...z.object(toChannel).partial().shape, ...toRequester, ...shape })),
  ),
  refused: delivery('refused', 'A queue job was refused', { ...toRequester, ...refusal.shape }),
  reply: delivery('reply', 'An agent says something', { ...toRequester, ...reply }, { ...toChannel, ...reply }),
  progress: delivery(
    'progress',
    'For a channel: a run has started children or has not finished, or a detached tool has started or ended',
    { ...progress, status: z.literal('running'), spawned },
    { ...progress, status: z.enum(['failed', 'timeout', 'cancelled']), code: runCode, error: text },
    {
      ...progress,
      status: z.enum(['running', 'done', 'failed']),
      callId: text,
      tool: text,
      result: text.optional(),
      error: text.optional(),
    },
  ),
  thread: delivery('thread', "A channel's bridge should open a thread", { ...toChannel, label: text.optional() }),
  budget_warning: delivery('budget_warning', 'A principal nears its cap', budget.shape),
} satisfies Record<Outbound['type'], unknown>;
