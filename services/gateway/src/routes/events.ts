import { mayReadWorkOf, parseOrRefuse, type SnapshotEvent, type TreeEvent } from '@brood/shared';
import type { Envelope } from '@brood/store';
import { z } from 'zod';
import { EventWriter } from '../event-writer.ts';
import type { RequestContext, Route } from '../route.ts';
import { readableSession } from './lookups.ts';
import { sendReplySoFar, sendSnapshot } from './snapshot.ts';

/** Keeps proxies from closing a quiet stream. */
const HEARTBEAT_MS = 5000;

/** Whoever may read a session sees all of its conversation, as in its history, whoever's run is speaking. */
const CONVERSATION_EVENTS = new Set<TreeEvent['type']>(['message', 'delta', 'reply', 'pending']);

const eventsQuery = z.strictObject({
  detail: z
    .enum(['full', 'outline'])
    .default('full')
    .describe('`outline`: runs come without their results, and text only from the session itself'),
});

const frameOf = (event: { type: string }, id?: string): Buffer =>
  Buffer.from(`${id ? `id: ${id}\n` : ''}event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);

const outlineOf = (event: TreeEvent): TreeEvent =>
  event.type === 'run'
    ? { ...event, run: { ...event.run, result: undefined, partialResult: undefined, structured: undefined } }
    : event;

/** All the watchers of a tree are handed the same event, which is written out once for each level of detail. */
const frames = { full: new WeakMap<TreeEvent, Buffer>(), outline: new WeakMap<TreeEvent, Buffer>() };

function sharedFrameOf(event: TreeEvent, id: string | undefined, detail: keyof typeof frames): Buffer {
  const frame = frames[detail].get(event) ?? frameOf(detail === 'outline' ? outlineOf(event) : event, id);
  frames[detail].set(event, frame);
  return frame;
}

async function streamEvents(ctx: RequestContext): Promise<undefined> {
  const { store, principal, request, response, signal } = ctx;
  const { detail } = parseOrRefuse(eventsQuery, request.query);
  const session = await readableSession(ctx);
  const writer = new EventWriter(ctx);
  const send = (event: TreeEvent, id?: string) => {
    if (detail === 'full' || event.type === 'run' || event.type === 'approval' || event.sessionKey === session.key)
      writer.write(sharedFrameOf(event, id, detail));
  };
  const onEvent = (id: string, { ancestors, principalId, via, event }: Envelope) => {
    const inTree = event.sessionKey === session.key || ancestors.includes(session.key);
    const isOwnConversation = event.sessionKey === session.key && CONVERSATION_EVENTS.has(event.type);
    if (isOwnConversation || (inTree && mayReadWorkOf(principal, principalId, via))) send(event, id);
  };
  const onReset = async (id: string) => {
    const truncated = await sendSnapshot(ctx, session.key, { writer, withResults: detail === 'full', send });
    await sendReplySoFar(ctx, session.key, send);
    const end: SnapshotEvent = { type: 'snapshot', truncated: truncated || undefined };
    if (!signal.aborted) writer.write(frameOf(end, id));
  };
  // The headers go out only once nothing that happens after them can be missed.
  const onLive = () => response.headersSent || response.flushHeaders();
  response.set({ 'content-type': 'text/event-stream', 'cache-control': 'no-store', 'x-accel-buffering': 'no' });

  const heartbeat = setInterval(() => writer.isBehind || writer.write(Buffer.from(':\n\n')), HEARTBEAT_MS);
  await store.events
    .watch(session, request.get('last-event-id'), { onEvent, onReset, onLive, reader: writer }, signal)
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
