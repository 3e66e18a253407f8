import type { RunSummary, RunView, UsageDimension, UsageReport } from '@brood/shared';
import { type Http, keyAsSent } from './http.ts';
import { runPath } from './http-transport.ts';
import type { Abortable } from './types.ts';

/** A `Date`, an ISO 8601 date or time, or milliseconds since 1970. */
export type Time = Date | string | number;

interface Filter extends Abortable {
  principal?: string;
  agentId?: string;
  /** As `provider/model`. */
  model?: string;
  since?: Time;
  until?: Time;
}

export interface RunQuery extends Filter {
  /** Words that must all be in the label, task or result. */
  q?: string;
  status?: RunSummary['status'];
  /** `stuck`: pending, after a failed attempt. */
  deliveryStatus?: RunSummary['deliveryStatus'] | 'stuck';
  sessionKey?: string;
  treeId?: string;
  idempotencyKey?: string;
  /** By key, with dots for nested ones. */
  metadata?: Record<string, string | number | boolean | null>;
  /** The most runs to give. Default: all. */
  limit?: number;
}

export interface UsageOptions extends Filter {
  groupBy?: UsageDimension[];
}

/** The gateway's default and largest pages. */
const PAGE = { first: 100, most: 1000 };

export const timeParameter = (time: Time | undefined) => (time instanceof Date ? time.toISOString() : time);

export async function* findRuns(http: Http, asked: RunQuery): AsyncGenerator<RunSummary> {
  const { metadata = {}, since, until, idempotencyKey, limit, signal, ...fields } = asked;
  const filter = {
    ...fields,
    ...Object.fromEntries(Object.entries(metadata).map(([key, value]) => [`metadata.${key}`, String(value)])),
    since: timeParameter(since),
    until: timeParameter(until),
    idempotencyKey: idempotencyKey && keyAsSent(idempotencyKey),
  };
  let cursor: string | undefined;
  for (let left = limit ?? Number.POSITIVE_INFINITY; left > 0; ) {
    const query = { ...filter, cursor, limit: Math.min(left, cursor || limit ? PAGE.most : PAGE.first) };
    const page = await http.request<{ runs: RunSummary[]; nextCursor?: string }>('GET', '/v1/runs', { query, signal });
    yield* page.runs;
    if (!page.nextCursor) return;
    [cursor, left] = [page.nextCursor, left - page.runs.length];
  }
}

export const readRun = (http: Http, runId: string, wholeTask?: boolean): Promise<RunView> =>
  http.request('GET', runPath(runId), { query: { wholeTask: wholeTask ? 'true' : undefined } });

export function readUsage(
  http: Http,
  { groupBy, since, until, signal, ...fields }: UsageOptions,
): Promise<UsageReport> {
  const query = { ...fields, groupBy: groupBy?.join(), since: timeParameter(since), until: timeParameter(until) };
  return http.request('GET', '/v1/usage', { query, signal });
}
