// What the routes answer, as schemas. They only describe: nothing is validated against them at run time.
import {
  deliverToSchema,
  ERASURE_STEPS,
  PROVIDER_WAIT_CAUSES,
  type RetryReceipt,
  RUN_STATUSES,
  roleSchema,
  SCOPES,
  type ScheduleView,
  type WorktreeView,
} from '@brood/shared';
import { z } from 'zod';
import { approval, approvalPage } from './approvals.ts';
import {
  count,
  counts,
  diffstat,
  message,
  named,
  nextCursor,
  party,
  pendingMessage,
  run,
  type ShapeOf,
  session,
  summary,
  text,
  time,
  usage,
} from './record-schemas.ts';

const erasing = { deleted: z.literal(true), erasureId: text };

const accepted = z.object({ status: z.literal('accepted'), runId: text });
const sent = named('Sent', accepted.extend({ sessionKey: text, messageId: text, targetDisposition: text }));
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

const retryShape = {
  ...accepted.shape,
  sessionKey: text,
  retryOf: text,
  deliverTo: deliverToSchema.optional(),
  repeated: z.literal(true).optional().describe('The run had been retried before, and this is that retry'),
  note: text.optional(),
} satisfies ShapeOf<RetryReceipt>;

const principal = z.object({ id: text, scopes: z.array(z.enum(SCOPES)) });
const token = named(
  'Token',
  principal.extend({
    role: text.optional(),
    models: z.array(text).optional(),
    agents: z.array(text).optional(),
    projects: z.array(text).optional(),
    tools: z.array(text).optional(),
    deliverTo: z.array(z.object({ queue: text.optional(), webhook: text.optional() })).optional(),
    workspace: roleSchema.shape.workspace,
    budget: roleSchema.shape.budget,
    expiresAt: time.optional(),
    generation: count.optional().describe('How often its token has been rotated'),
    rotatedAt: time.optional(),
    retiring: z.array(z.object({ generation: count, expiresAt: time })).optional(),
    hasToken: z.literal(false).optional(),
    createdAt: time,
    revokedAt: time.optional(),
  }),
);

const project = named(
  'Project',
  z.object({
    id: text,
    description: text.optional(),
    path: text.optional().describe('Shown to admins only, as are setup and check'),
    setup: text.optional(),
    check: text.optional(),
    folderId: text.optional(),
  }),
);
const worktree = named(
  'Worktree',
  z.object({
    sessionKey: text,
    label: text.optional(),
    lastRunId: text.optional(),
    lastRunStatus: z.enum(RUN_STATUSES).optional(),
    updatedAt: time,
    status: z.enum(['requested', 'ready', 'removing', 'removed']),
    path: text.optional(),
    branch: text.optional(),
    base: text.optional(),
    head: text.optional().describe('As its last run left it, once that has ended'),
    diffstat,
    snapshot: text.optional().describe('The ref that holds its last snapshot'),
    profileId: text.optional(),
  } satisfies ShapeOf<WorktreeView>),
);
const diff = named(
  'Diff',
  z.object({
    patch: text,
    truncated: z.boolean(),
    outdated: text.optional().describe('Why it lacks what a run at work has changed since its last turn'),
  }),
);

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

export const refusal = named(
  'Refusal',
  z.object({
    status: z.enum(['forbidden', 'error']),
    code: text,
    error: text,
    correctedCall: z.record(text, z.unknown()).optional(),
  }),
);

const findings = z
  .array(z.object({ check: text, status: z.enum(['ok', 'warn', 'fail']), detail: text, fix: text.optional() }))
  .optional()
  .describe('Absent if the process did not answer');

const usageTotal = usage.extend({ runs: count });
const usageGroup = usageTotal.extend(
  z.object({ principal: text, agent: text, model: text, day: z.iso.date() }).partial().shape,
);

const issuedToken = named('CreatedToken', token.extend({ token: text }));

const amounts = z.object({ tokens: count, usd: z.number() });
export const budget = z
  .object({
    budget: roleSchema.shape.budget,
    spent: amounts,
    reserved: amounts,
    left: amounts.partial(),
    usedUp: z.boolean(),
    resetsAt: time,
  })
  .partial()
  .extend({ principal: text });

const auditEntry = z.object({
  at: time,
  actor: text,
  action: text,
  target: z.record(text, text),
  owner: text.optional(),
  settings: z.record(text, z.unknown()).optional(),
  outcome: text.optional(),
});

/** By method and path. A route that is not here answers an object whose fields depend on the request. */
export const RESPONSES: Record<string, z.ZodType> = {
  'post /v1/spawns': named('SpawnReceipt', receipt),
  'get /v1/runs': named(
    'RunPage',
    z.object({ runs: z.array(summary), nextCursor, total: z.object({ count, exact: z.boolean() }).optional() }),
  ),
  'get /v1/runs/:id': run,
  'delete /v1/runs/:id': named('DeletedRun', z.object({ runId: text, ...erasing })),
  'delete /v1/principals/:name/data': named('DeletedData', z.object({ principal: text, ...erasing })),
  'get /v1/erasures/:id': named(
    'Erasure',
    z.object({
      erasureId: text,
      step: z.enum(ERASURE_STEPS),
      requestedAt: time,
      finishedAt: time.optional(),
      kept: z.array(text),
    }),
  ),
  'get /v1/usage': named('UsageReport', z.object({ groups: z.array(usageGroup), total: usageTotal })),
  'post /v1/runs/:id/cancel': run,
  'post /v1/runs/:id/retry': named('RetryReceipt', z.object(retryShape)),
  'post /v1/runs/:id/delivery/retry': named('Accepted', accepted),
  'get /v1/approvals': approvalPage,
  'get /v1/approvals/:id': approval,
  'post /v1/approvals/:id': approval,
  'post /v1/schedules': schedule,
  'get /v1/schedules': named('SchedulePage', z.object({ schedules: z.array(schedule), nextCursor })),
  'get /v1/schedules/:id': schedule,
  'patch /v1/schedules/:id': schedule,
  'delete /v1/schedules/:id': named('DeletedSchedule', z.object({ scheduleId: text, deleted: z.literal(true) })),
  'post /v1/sessions': named('CreatedSession', z.object({ sessionKey: text, runId: text.optional() })),
  'get /v1/sessions': named('SessionPage', z.object({ sessions: z.array(session), nextCursor })),
  'get /v1/groups': named('Groups', z.object({ groups: z.array(text) })),
  'get /v1/sessions/:key': session,
  'patch /v1/sessions/:key': session,
  'delete /v1/sessions/:key': named('DeletedSession', z.object({ sessionKey: text, ...erasing })),
  'post /v1/sessions/:key/reset': session,
  'post /v1/sessions/:key/messages': sent,
  'get /v1/sessions/:key/pending': named('PendingMessages', z.object({ messages: z.array(pendingMessage) })),
  'delete /v1/sessions/:key/pending/:id': named('Withdrawn', z.object({ messageId: text, withdrawn: z.literal(true) })),
  'post /v1/channels/:id/messages': sent,
  'get /v1/sessions/:key/history': named(
    'History',
    z.object({ messages: z.array(message), nextBefore: count.optional() }),
  ),
  'get /v1/sessions/:key/tools': named(
    'Tools',
    z.object({ tools: z.array(text), removed: z.array(z.object({ tool: text, layer: text })) }),
  ),
  'get /v1/projects': named('Projects', z.object({ projects: z.array(project) })),
  'post /v1/projects': project,
  'delete /v1/projects/:name': project,
  'get /v1/worktrees': named('WorktreePage', z.object({ worktrees: z.array(worktree), nextCursor })),
  'get /v1/runs/:id/worktrees': named('Worktrees', z.object({ worktrees: z.array(worktree) })),
  'get /v1/runs/:id/diff': diff,
  'get /v1/sessions/:key/worktree/diff': diff,
  'delete /v1/sessions/:key/worktree': worktree,
  'post /v1/sessions/:key/worktree/restore': worktree,
  'post /v1/sessions/:key/worktree/push': named('PushReceipt', z.object({ url: text, branch: text, head: text })),
  'post /v1/tokens': issuedToken,
  'post /v1/tokens/:name/rotate': issuedToken,
  'get /v1/principals/:name/budget': named('Budget', budget),
  'get /v1/audit': named('AuditPage', z.object({ entries: z.array(auditEntry), nextCursor })),
  'patch /v1/principals/:name': token,
  'get /v1/tokens': named('Tokens', z.object({ tokens: z.array(token) })),
  'delete /v1/tokens/:name': token,
  'get /v1/me': named(
    'Self',
    principal.extend({
      agents: z.array(text),
      workspace: z.enum(['own', 'shared']),
      workspaces: z.record(text, text).optional().describe('By agent; shown to admins only'),
      now: time,
    }),
  ),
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
