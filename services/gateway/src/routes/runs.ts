import {
  forbidden,
  invalid,
  mayControl,
  parseOrRefuse,
  RUN_STATUSES,
  type Run,
  refuse,
  retentionMs,
  retrySchema,
  runSummary,
  spawnEnvelopeSchema,
  spawnSchema,
} from '@brood/shared';
import { z } from 'zod';
import { askAdmission, chosenKeyOf } from '../admission.ts';
import type { Exchange, Route } from '../route.ts';
import { pageQuery, readableRun } from './lookups.ts';

const MAX_WAIT_SECONDS = 3600;

const runQuery = z.strictObject({ wait: z.coerce.number().min(0).max(MAX_WAIT_SECONDS).default(0) });

const runsQuery = pageQuery.extend({
  status: z.enum(RUN_STATUSES).optional(),
  sessionKey: z.string().optional(),
  treeId: z.string().optional(),
  agentId: z.string().optional(),
});

async function awaitedRun(exchange: Exchange, seconds: number): Promise<Run> {
  const run = await exchange.store.awaitRun(await readableRun(exchange), seconds * 1000, exchange.signal);
  await exchange.store.principals.refuseIfRevoked(exchange.principal.id);
  return run;
}

/** Brings the next attempt forward. It would have been made anyway, so there is nothing for admission to judge. */
async function retryDelivery(exchange: Exchange): Promise<object> {
  const { store, config, principal } = exchange;
  const run = await readableRun(exchange);
  if (!mayControl(principal, run)) refuse(forbidden('not_controller', `${principal.id} does not control this run.`));
  const key = chosenKeyOf(exchange);
  const once = key && { key: `retry ${run.id} ${key}`, keepMs: retentionMs(config) };
  await store.transact(async (change) => {
    if (once && (await store.records.answer(once))) return;
    const id = run.delivery.status === 'pending' && (await store.indexes.stuckDelivery(run.id));
    if (!id) return refuse(invalid('not_stuck', 'No failed attempt to deliver this run is waiting to be repeated.'));
    change.add({ type: 'dropTimer', kind: 'deliver', id });
    change.add({ type: 'chore', kind: 'deliver', id });
    if (once) change.add({ type: 'answer', once, value: true });
  });
  return { status: 'accepted', runId: run.id };
}

export const runRoutes: Route[] = [
  {
    method: 'post',
    path: '/v1/spawns',
    summary: 'Spawn a child, and get its receipt',
    body: spawnSchema.extend(spawnEnvelopeSchema.shape),
    status: 202,
    handle: (exchange) => askAdmission(exchange, { type: 'spawn', body: exchange.request.body }),
  },
  {
    method: 'get',
    path: '/v1/runs',
    summary: 'List runs, newest first',
    query: runsQuery,
    async handle({ store, principal, request }) {
      const { items, nextCursor } = await store.indexes.runs(principal, parseOrRefuse(runsQuery, request.query));
      return { runs: items.map(runSummary), nextCursor };
    },
  },
  {
    method: 'get',
    path: '/v1/runs/:id',
    summary: 'Read a run, or wait for it to end',
    query: runQuery,
    async handle(exchange) {
      const { store, request } = exchange;
      const { wait } = parseOrRefuse(runQuery, request.query);
      return store.records.view(await (wait > 0 ? awaitedRun(exchange, wait) : readableRun(exchange)));
    },
  },
  {
    method: 'post',
    path: '/v1/runs/:id/cancel',
    summary: 'Cancel a run and its descendants',
    handle: (exchange) => askAdmission(exchange, { type: 'cancel', runId: exchange.request.params.id ?? '' }),
  },
  {
    method: 'post',
    path: '/v1/runs/:id/retry',
    summary: 'Go on with a run that did not finish, in a new run',
    body: retrySchema,
    status: 202,
    handle(exchange) {
      const { params, body } = exchange.request;
      return askAdmission(exchange, { type: 'retry', runId: params.id ?? '', body });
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
