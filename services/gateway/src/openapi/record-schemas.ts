// Runs, sessions and messages as the API returns them.
import {
  DELIVERY_STATUSES,
  PENDING_MODES,
  type PendingMessage,
  PROVIDER_WAIT_CAUSES,
  RUN_CODES,
  RUN_STATUSES,
  type RunCode,
  type RunResult,
  type RunSummary,
  type SessionView,
  WAITING_FOR,
} from '@brood/shared';
import { z } from 'zod';
import { count, named, type ShapeOf, text, time } from './common.ts';

export const usage = named(
  'Usage',
  z.object({ inputTokens: count, outputTokens: count, cachedInputTokens: count, totalTokens: count, usd: z.number() }),
);
export const diffstat = z.object({ files: count, insertions: count, deletions: count }).optional();
export const party = named('Party', z.object({ type: z.enum(['human', 'agent']), id: text, label: text }));

const codeMeanings = Object.entries(RUN_CODES).map(([code, meaning]) => `- \`${code}\`: ${meaning}`);
export const runCode = named(
  'RunCode',
  z
    .enum(Object.keys(RUN_CODES) as RunCode[])
    .describe(`Why a run did not end \`done\`. Later versions may add more.\n\n${codeMeanings.join('\n')}`),
);

const summaryShape = {
  runId: text,
  sessionKey: text,
  agentId: text,
  principal: text,
  model: text.optional().describe('The one that answered last, or until then the one that it is to call'),
  metadata: z.unknown().optional(),
  metadataOmitted: z.literal(true).optional().describe('Its metadata is too long for a list. Read the run by its id'),
  idempotencyKey: text.optional(),
  treeId: text,
  parentRunId: text.optional(),
  requesterSessionKey: text.optional(),
  label: text.optional(),
  taskName: text.optional(),
  groupId: text.optional(),
  priority: count.optional(),
  retryOf: text.optional(),
  retriedBy: text.optional(),
  scheduleId: text.optional(),
  task: text.describe('Its beginning, unless `wholeTask` was asked for'),
  status: z.enum(RUN_STATUSES),
  waitingFor: z.enum(WAITING_FOR).optional(),
  wait: z
    .object({
      until: z.enum(['all', 'any']).optional(),
      results: count.optional(),
      deadline: time.optional(),
      cause: z.enum(PROVIDER_WAIT_CAUSES).optional(),
      reason: text.optional(),
    })
    .optional(),
  question: text.optional().describe('What it asked when it paused for a message'),
  approvalCount: z.int().optional().describe('How many calls and questions it has put to a person, if any'),
  code: runCode.optional(),
  error: text.optional(),
  usage,
  budget: z.object({ tokens: count.optional(), usd: z.number().optional() }).optional(),
  deliveryStatus: z.enum(DELIVERY_STATUSES),
  deliveryError: text.optional(),
  deliveryAttempts: z
    .object({ count, latest: z.array(z.object({ at: time, error: text.optional() })) })
    .optional()
    .describe('Present once an attempt at its queue or webhook has failed'),
  createdAt: time,
  startAt: time.optional(),
  startedAt: time.optional(),
  endedAt: time.optional(),
} satisfies ShapeOf<RunSummary>;

const resultShape = {
  result: text.optional(),
  partialResult: text.optional(),
  structured: z.unknown().optional(),
  schemaError: text.optional(),
  check: z
    .object({
      command: text,
      status: z.enum(['passed', 'failed', 'skipped']),
      attempts: count,
      output: text.optional(),
    })
    .optional(),
  worktree: z
    .object({
      path: text,
      branch: text,
      repository: text.optional().describe("The guest's own repository, if that is where the branch is"),
      base: text,
      head: text.optional(),
      diffstat,
      note: text.optional(),
      error: text.optional(),
    })
    .optional(),
  resumeSessionId: text.optional(),
} satisfies ShapeOf<RunResult>;

const sessionShape = {
  sessionKey: text,
  agentId: text,
  principal: text,
  kind: z.enum(['root', 'hidden', 'visible']),
  parentSessionKey: text.optional(),
  label: text.optional(),
  group: text.optional(),
  creator: party.optional(),
  owner: party.optional(),
  model: text.optional(),
  conversation: z
    .object({ channel: text, group: text.optional(), peer: text.optional(), thread: text.optional() })
    .optional(),
  worktree: z
    .object({ status: text, path: text.optional(), branch: text.optional(), base: text.optional() })
    .optional(),
  activeRunIds: z.array(text),
  lastRunId: text.optional(),
  archived: z.boolean(),
  createdAt: time,
  updatedAt: time,
} satisfies ShapeOf<SessionView>;

const treeUsage = usage.extend({
  unknownTokens: count.describe('Charged to its budget besides, for calls whose real use is not known'),
  unknownUsd: z.number(),
});

export const summary = named('RunSummary', z.object(summaryShape));
export const run = named('Run', summary.extend({ ...resultShape, treeUsage: treeUsage.optional() }));
export const session = named('Session', z.object(sessionShape));

const size = z.object({ width: count, height: count });
const file = z.object({ id: text, name: text, bytes: count });
const media = z
  .array(
    z.union([
      file.extend({ mediaType: z.enum(['image/png', 'image/jpeg']), ...size.shape, scaledFrom: size.optional() }),
      file.extend({ mediaType: z.literal('application/pdf'), pages: count, textBytes: count }),
    ]),
  )
  .optional();

export const pendingMessage = named(
  'PendingMessage',
  z.object({
    messageId: text,
    mode: z.enum(PENDING_MODES),
    runId: text.optional().describe('The run that will read it. A note has none'),
    text,
    truncated: z.literal(true).optional(),
    media,
    from: text.optional(),
    principal: text,
    at: time,
    withdrawable: z.boolean(),
  } satisfies ShapeOf<PendingMessage>),
);

const entry = z.object({ position: count, runId: text, at: time });
export const message = named(
  'Message',
  z.discriminatedUnion('role', [
    entry.extend({
      role: z.literal('user'),
      kind: text,
      text,
      from: text.optional(),
      media,
      status: z.enum(['cancelled', 'failed', 'timeout']).optional().describe('For a stop: how its run ended'),
    }),
    entry.extend({
      role: z.literal('assistant'),
      text,
      toolCalls: z.array(z.object({ id: text, name: text, arguments: text })),
      model: text,
      usage,
      cutShort: z.literal(true).optional(),
    }),
    entry.extend({
      role: z.literal('tool'),
      results: z.array(z.object({ call: count, name: text, text, isError: z.literal(true).optional(), media })),
    }),
  ]),
);
