import { cancelReply } from '@brood/service';
import {
  forbidden,
  invalid,
  mayControl,
  parseOrRefuse,
  principalField,
  principalFieldOf,
  type RunPage,
  type RunView,
  refuse,
  retentionMs,
  retrySchema,
  runFiltersSchema,
  runSummary,
  spawnEnvelopeSchema,
  spawnSchema,
  splitMetadata,
} from '@brood/shared';
import { z } from 'zod';
import { askAdmission, idempotencyKeyHeader } from '../admission.ts';
import type { RequestContext, Route } from '../route.ts';
import { pageQuery, readableRun } from './lookups.ts';

const MAX_WAIT_SECONDS = 3600;

const runQuery = z.strictObject({
  wait: z.coerce.number().min(0).max(MAX_WAIT_SECONDS).default(0),
  wholeTask: z.enum(['true', 'false']).optional(),
});

const runsQuery = pageQuery.extend({
  ...runFiltersSchema.shape,
  total: z.enum(['true', 'false']).optional().describe('Also count the runs that match, up to 10,000'),
});
const metadataParameter = z
  .string()
  .optional()
  .describe("For KEY put a key of the run's metadata, with dots for nested ones");

/** Brings the next attempt forward. It would have been made anyway, so there is nothing for admission to judge. */
async function retryDelivery(ctx: RequestContext): Promise<object> {
  const { store, config, principal } = ctx;
  const run = await readableRun(ctx);
  if (!mayControl(principal, run)) refuse(forbidden('not_controller', `${principal.id} does not control this run.`));
  const key = idempotencyKeyHeader(ctx);
  const once = key && { key: `retry ${run.id} ${key}`, keepMs: retentionMs(config) };
  await store.transact(async (change) => {
    if (once && (await store.records.answer(once))) return;
    const id = run.delivery.status === 'pending' && (await store.indexes.stuckDelivery(run.id));
    if (!id) return refuse(invalid('not_stuck', 'No failed attempt to deliver this run is waiting to be repeated.'));
    change.add({ type: 'dropTimer', kind: 'deliver', id });
    change.add({ type: 'enqueue', kind: 'deliver', id });
    if (once) change.add({ type: 'answer', once, value: true });
  });
  return { status: 'accepted', runId: run.id };
}

export const runRoutes: Route[] = [
  {
    method: 'post',
    path: '/v1/spawns',
    summary: 'Spawn a child, and get its receipt',
    body: spawnSchema.extend({ ...spawnEnvelopeSchema.shape, ...principalField.shape }),
    status: 202,
    handle: (ctx) => askAdmission(ctx, { type: 'spawn', body: ctx.request.body }),
  },
  {
    method: 'get',
    path: '/v1/runs',
    summary: 'List or search runs, newest first',
    query: runsQuery.extend({ 'metadata.KEY': metadataParameter }),
    async handle({ store: { indexes }, principal, request }): Promise<RunPage> {
      const { metadata, rest } = splitMetadata(request.query);
      const { principal: principalId, total: wantsTotal, ...query } = parseOrRefuse(runsQuery, rest);
      const search = { ...query, principalId, metadata };
      const [{ items, nextCursor }, total] = await Promise.all([
        indexes.runs(principal, search),
        wantsTotal === 'true' ? indexes.countRuns(principal, search) : undefined,
      ]);
      return { runs: items.map(runSummary), nextCursor, total };
    },
  },
  {
    method: 'get',
    path: '/v1/runs/:id',
    summary: 'Read a run, or wait for it to end',
    query: runQuery,
    async handle(ctx) {
      const { store, request } = ctx;
      const { wait, wholeTask } = parseOrRefuse(runQuery, request.query);
      const known = await readableRun(ctx);
      const run = wait > 0 ? await store.awaitRun(known, wait * 1000, ctx.signal) : known;
      const view = await store.records.view(run);
      return wholeTask === 'true' ? { ...view, task: (await store.records.withWholeTask(run)).spec.task } : view;
    },
  },
  {
    method: 'post',
    path: '/v1/runs/:id/cancel',
    summary: 'Cancel a run and its descendants',
    body: principalField.optional(),
    async handle(ctx) {
      const { params, body } = ctx.request;
      const view = await askAdmission(ctx, { type: 'cancel', runId: params.id ?? '', body: principalFieldOf(body) });
      return cancelReply(ctx.store, view as RunView, ctx.signal);
    },
  },
  {
    method: 'post',
    path: '/v1/runs/:id/retry',
    summary: 'Go on with a run that did not finish, in a new run',
    body: retrySchema.unwrap().extend(principalField.shape).optional(),
    status: 202,
    handle(ctx) {
      const { params, body } = ctx.request;
      return askAdmission(ctx, { type: 'retry', runId: params.id ?? '', body });
    },
  },
  {
    method: 'post',
    path: '/v1/runs/:id/delivery/retry',
    summary: 'Try a stuck delivery again now',
    status: 202,
    handle: retryDelivery,
  },
];
