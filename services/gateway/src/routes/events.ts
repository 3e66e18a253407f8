import {
  coalesce,
  isAbridged,
  mayRead,
  mayReadWorkOf,
  parseOrRefuse,
  type Run,
  runView,
  type Session,
  type SnapshotEvent,
  type TreeEvent,
} from '@brood/shared';
import type { Envelope } from '@brood/store';
import type { Response } from 'express';
import { z } from 'zod';
import type { Exchange, Route } from '../route.ts';
import { readableSession } from './lookups.ts';

/** Keeps proxies from closing a quiet stream, and ends that of a principal who has been revoked. */
const HEARTBEAT_MS = 5000;
/** A watcher this far behind is dropped. It can come back with its Last-Event-ID. */
const MAX_UNSENT_BYTES = 32 * 1024 * 1024;

/** A snapshot holds the largest fan-out that one session can have under way, and two default trees that have ended. */
const SNAPSHOT_RUNS = { own: 100, active: 10_000, ended: 2000 };

const eventsQuery = z.strictObject({
  detail: z
    .enum(['full', 'outline'])
    .default('full')
    .describe('`outline`: runs come without their results, and text only from the session itself'),
});

/** The runs of a session and of those below it, as they stand. */
async function snapshotOf({ store, principal }: Exchange, { key }: Session) {
  const { records, indexes } = store;
  const [session, latest, below] = await Promise.all([
    records.session(key),
    indexes.runs(principal, { sessionKey: key, limit: SNAPSHOT_RUNS.own }),
    indexes.latestControlledRuns(key, SNAPSHOT_RUNS),
  ]);
  const open = await records.runs(session?.open.filter((id) => !latest.items.some((run) => run.id === id)) ?? []);
  const runs = [...open, ...latest.items.reverse(), ...below.runs].filter((run) => mayRead(principal, run));
  const eventOf = async (summary: Run): Promise<TreeEvent> => {
    const run = (isAbridged(summary) && (await records.run(summary.id))) || summary;
    const phases = await indexes.phases(run);
    return { type: 'run', sessionKey: run.spec.sessionKey, runId: run.id, run: runView(run), phases };
  };
  const end: SnapshotEvent = { type: 'snapshot', truncated: below.truncated || !!latest.nextCursor || undefined };
  return { events: await Promise.all(runs.map(eventOf)), end };
}

const frameOf = (event: { type: string }, id?: string): string =>
  `${id ? `id: ${id}\n` : ''}event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`;

const outlineOf = (event: TreeEvent): TreeEvent =>
  event.type === 'run'
    ? { ...event, run: { ...event.run, result: undefined, partialResult: undefined, structured: undefined } }
    : event;

/** All the watchers of a tree are handed the same event, which is written out once for each level of detail. */
const frames = { full: new WeakMap<TreeEvent, string>(), outline: new WeakMap<TreeEvent, string>() };

function sharedFrameOf(event: TreeEvent, id: string | undefined, detail: keyof typeof frames): string {
  const frame = frames[detail].get(event) ?? frameOf(detail === 'outline' ? outlineOf(event) : event, id);
  frames[detail].set(event, frame);
  return frame;
}

/** What is written in one turn of the event loop leaves as one chunk. */
function writerTo(response: Response): (text: string) => void {
  return coalesce((texts: string[]) => {
    if (response.writableLength > MAX_UNSENT_BYTES) response.destroy();
    else if (!response.writableEnded) response.write(texts.join(''));
  });
}

async function streamEvents(exchange: Exchange): Promise<undefined> {
  const { store, principal, request, response, signal } = exchange;
  const { detail } = parseOrRefuse(eventsQuery, request.query);
  const session = await readableSession(exchange);
  const write = writerTo(response);
  const show = (event: TreeEvent, id?: string) => {
    if (detail === 'full' || event.type === 'run' || event.sessionKey === session.key)
      write(sharedFrameOf(event, id, detail));
  };
  const onEvent = (id: string, { ancestors, principalId, event }: Envelope) => {
    const inTree = event.sessionKey === session.key || ancestors.includes(session.key);
    if (inTree && mayReadWorkOf(principal, principalId)) show(event, id);
  };
  const onReset = async (id: string) => {
    const { events, end } = await snapshotOf(exchange, session);
    for (const event of events) show(event);
    write(frameOf(end, id));
  };
  // The headers go out only once nothing that happens after them can be missed.
  const onLive = () => response.headersSent || response.flushHeaders();
  response.set({ 'content-type': 'text/event-stream', 'cache-control': 'no-store', 'x-accel-buffering': 'no' });

  const heartbeat = setInterval(async () => {
    if (await store.principals.isRevoked(principal.id).catch(() => false)) response.destroy();
    else write(':\n\n');
  }, HEARTBEAT_MS);
  await store.events
    .watch(session, request.get('last-event-id'), { onEvent, onReset, onLive }, signal)
    .finally(() => clearInterval(heartbeat));
  response.end();
}

export const eventRoutes: Route[] = [
  {
    method: 'get',
    path: '/v1/sessions/:key/events',
    summary: 'Follow a session and everything below it, as server-sent events',
    query: eventsQuery,
    streams: 'text/event-stream',
    handle: streamEvents,
  },
];
