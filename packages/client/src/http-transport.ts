import { setTimeout as sleep } from 'node:timers/promises';
import type { RetryReceipt, RunView, SpawnReceipt, TreeEvent } from '@brood/shared';
import type { Http } from './http.ts';
import { hasEnded, runEvent, type Tracker, type Transport } from './transport.ts';

/** Below the minute after which proxies drop a request. */
const LONG_POLL_SECONDS = 30;
/** A gateway that is stopping answers at once, and is not to be asked in a tight loop. */
const POLL_DELAY_MS = 100;

export const runPath = (runId: string) => `/v1/runs/${encodeURIComponent(runId)}` as const;
export const approvalPath = (id: string) => `/v1/approvals/${encodeURIComponent(id)}` as const;
export const schedulePath = (id: string) => `/v1/schedules/${encodeURIComponent(id)}` as const;
export const sessionPath = (key: string) => `/v1/sessions/${encodeURIComponent(key)}` as const;

export const httpTransport = (http: Http): Transport => ({
  async spawn(body, idempotencyKey) {
    const receipt = await http.request<SpawnReceipt>('POST', '/v1/spawns', { body, idempotencyKey });
    return { receipt, tracker: httpTracker(http, receipt.runId, receipt.childSessionKey) };
  },
  send: (key, body, idempotencyKey) => http.request('POST', `${sessionPath(key)}/messages`, { body, idempotencyKey }),
  withdraw: (key, id, { principal }) =>
    http.request('DELETE', `${sessionPath(key)}/pending/${encodeURIComponent(id)}`, { query: { principal } }),
  cancel: (runId) => http.request('POST', `${runPath(runId)}/cancel`),
  async retry(runId, body) {
    const receipt = await http.request<RetryReceipt>('POST', `${runPath(runId)}/retry`, { body });
    return { receipt, tracker: httpTracker(http, receipt.runId, receipt.sessionKey) };
  },
  decide: (id, body, idempotencyKey) => http.request('POST', approvalPath(id), { body, idempotencyKey }),
  createSchedule: (body, idempotencyKey) => http.request('POST', '/v1/schedules', { body, idempotencyKey }),
  updateSchedule: (id, body) => http.request('PATCH', schedulePath(id), { body }),
  deleteSchedule: (id, { principal }) => http.request('DELETE', schedulePath(id), { query: { principal } }),
  erase: ({ path, options }) => http.request('DELETE', path, { query: options }),
  erasure: (id) => http.request('GET', `/v1/erasures/${encodeURIComponent(id)}`),
  close: () => http.close(),
});

export function httpTracker(http: Http, runId: string, sessionKey: string): Tracker {
  const read = (wait: number, signal?: AbortSignal) =>
    http.request<RunView>('GET', runPath(runId), { query: { wait }, signal });

  return {
    runId,
    sessionKey,

    async ended(signal) {
      for (; ; await sleep(POLL_DELAY_MS)) {
        const run = await read(LONG_POLL_SECONDS, signal);
        if (hasEnded(run)) return run;
      }
    },

    async tree() {
      const below: RunView[] = [];
      const lineage = new Set([runId]);
      for await (const { id, data } of http.stream(`${sessionPath(sessionKey)}/events`)) {
        if (id) break; // The snapshot is over. It lists runs in the order of their spawns.
        const { run }: { run?: RunView } = JSON.parse(data);
        if (!run || !lineage.has(run.parentRunId ?? '')) continue;
        lineage.add(run.runId);
        below.push(run);
      }
      return [await read(0), ...below];
    },

    async *events(signal) {
      let own: RunView | undefined;
      let inSnapshot = false;
      for await (const { id, data } of http.stream(`${sessionPath(sessionKey)}/events`, signal)) {
        const event: TreeEvent | { type: 'snapshot' } = JSON.parse(data);
        if (event.type === 'run' && event.runId === runId) [own, inSnapshot] = [event.run, !id];
        if (event.type !== 'snapshot') yield event;
        else if (inSnapshot) inSnapshot = false;
        else {
          // A snapshot leaves out a run that ended before its session's latest.
          own = await read(0, signal);
          yield runEvent(own);
        }
        // The events of a snapshot have no id, and it is read to its end.
        if (id && own && hasEnded(own)) return;
      }
    },
  };
}
