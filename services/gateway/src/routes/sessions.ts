import {
  agentOf,
  channelMessageSchema,
  createSessionSchema,
  effectiveTools,
  entryView,
  fold,
  hasScope,
  hasToolGrant,
  invalid,
  isShown,
  MAX_QUERY_CHARS,
  mayRead,
  notFound,
  parseOrRefuse,
  pendingMessages,
  principalField,
  principalFieldOf,
  refuse,
  type Session,
  sendSchema,
  sessionView,
  updateSessionSchema,
} from '@brood/shared';
import { z } from 'zod';
import { askAdmission } from '../admission.ts';
import type { Route } from '../route.ts';
import { pageQuery, readableSession, sessionKeyOf } from './lookups.ts';

const sessionsQuery = pageQuery.extend({
  /** `listed`: root and visible sessions, as the sidebar shows them. */
  kind: z.enum(['root', 'visible', 'hidden', 'listed']).optional(),
  agentId: z.string().optional(),
  group: z.string().optional(),
  q: z
    .string()
    .max(MAX_QUERY_CHARS)
    .optional()
    .describe('Pieces of text that must all be in its label, key, group or owner'),
  order: z
    .enum(['created', 'used'])
    .default('created')
    .describe('`used`: the last used first. It needs a `kind` other than `hidden`'),
});

function hasText({ label, key, group, owner }: Session, q = ''): boolean {
  if (!q) return true;
  const text = fold([label, key, group, owner?.label].join('\n'));
  return fold(q)
    .split(/\s+/)
    .every((piece) => text.includes(piece));
}

const historyQuery = z.strictObject({
  limit: pageQuery.shape.limit,
  before: z.coerce.number().int().nonnegative().optional(),
});

export const sessionRoutes: Route[] = [
  {
    method: 'post',
    path: '/v1/sessions',
    summary: 'Create a root session, and with a message start its first run',
    body: createSessionSchema.extend(principalField.shape),
    status: 201,
    handle: (ctx) => askAdmission(ctx, { type: 'createSession', body: ctx.request.body ?? {} }),
  },
  {
    method: 'get',
    path: '/v1/sessions',
    summary: 'List or search sessions, newest or last used first',
    query: sessionsQuery,
    async handle({ store, principal, request }) {
      const { kind, agentId, group, q, order, ...page } = parseOrRefuse(sessionsQuery, request.query);
      const byUse = order === 'used';
      if (byUse && (kind ?? 'hidden') === 'hidden')
        refuse(invalid('invalid_request', 'order: "used" needs a kind of root, visible or listed.'));
      const matches = (session: Session) =>
        mayRead(principal, session) &&
        (kind === 'listed' ? session.kind !== 'hidden' : (kind ?? session.kind) === session.kind) &&
        (agentId ?? session.agentId) === session.agentId &&
        (group ?? session.group) === session.group &&
        hasText(session, q);
      const { items, nextCursor } = await store.indexes.sessions(principal, {
        ...page,
        matches,
        kind,
        agentId,
        group,
        byUse,
      });
      return { sessions: items.map((session) => sessionView(session, store.now())), nextCursor };
    },
  },
  {
    method: 'get',
    path: '/v1/groups',
    summary: "List the sidebar's groups",
    handle: async ({ store, principal }) => ({
      groups: hasScope(principal, 'operator.read') ? await store.indexes.groups() : [],
    }),
  },
  {
    method: 'get',
    path: '/v1/sessions/:key',
    summary: 'Read a session',
    handle: async (ctx) => sessionView(await readableSession(ctx), ctx.store.now()),
  },
  {
    method: 'patch',
    path: '/v1/sessions/:key',
    summary: "Change a session's label, group, owner, queue mode or model",
    body: updateSessionSchema,
    handle: (ctx) =>
      askAdmission(ctx, {
        type: 'updateSession',
        sessionKey: sessionKeyOf(ctx),
        body: ctx.request.body,
      }),
  },
  {
    method: 'post',
    path: '/v1/sessions/:key/reset',
    summary: 'Start a session afresh, and end its runs',
    handle: (ctx) => askAdmission(ctx, { type: 'resetSession', sessionKey: sessionKeyOf(ctx) }),
  },
  {
    method: 'post',
    path: '/v1/sessions/:key/messages',
    summary: 'Send to a session, or resume a paused child',
    body: sendSchema.extend(principalField.shape),
    status: 202,
    handle: (ctx) => askAdmission(ctx, { type: 'send', sessionKey: sessionKeyOf(ctx), body: ctx.request.body }),
  },
  {
    method: 'get',
    path: '/v1/sessions/:key/pending',
    summary: 'List the messages that a session has accepted and not read yet',
    async handle(ctx) {
      const session = await readableSession(ctx);
      return { messages: pendingMessages(session, await ctx.store.records.openInboxes(session)) };
    },
  },
  {
    method: 'delete',
    path: '/v1/sessions/:key/pending/:id',
    summary: 'Withdraw a message that has not been read yet',
    query: principalField,
    handle(ctx) {
      const { params, query } = ctx.request;
      const ids = { sessionKey: sessionKeyOf(ctx), messageId: params.id ?? '' };
      return askAdmission(ctx, { type: 'withdraw', ...ids, body: principalFieldOf(query) });
    },
  },
  {
    method: 'post',
    path: '/v1/channels/:id/messages',
    summary: "Bring in a message from a channel's conversation",
    body: channelMessageSchema,
    status: 202,
    handle(ctx) {
      const { params, body } = ctx.request;
      return askAdmission(ctx, { type: 'channelMessage', channel: params.id ?? '', body });
    },
  },
  {
    method: 'get',
    path: '/v1/sessions/:key/history',
    summary: "Read the end of a session's transcript, or the page before a position",
    query: historyQuery,
    async handle(ctx) {
      const query = parseOrRefuse(historyQuery, ctx.request.query);
      const session = await readableSession(ctx);
      const { entries, from } = await ctx.store.transcripts.page(session, query);
      const messages = entries.flatMap((entry, index) =>
        isShown(entry) ? { position: from + index, ...entryView(entry) } : [],
      );
      return { messages, nextBefore: from > session.historyFrom ? from : undefined };
    },
  },
  {
    method: 'get',
    path: '/v1/sessions/:key/media/:id',
    summary: "Download an image or a PDF of a session's transcript",
    streams: 'application/octet-stream',
    async handle(ctx) {
      const { id = '' } = ctx.request.params;
      const base64 = (await ctx.store.files.media(await readableSession(ctx), id)) ?? refuse(notFound('The file'));
      ctx.response.attachment(id).end(Buffer.from(base64, 'base64'));
      return undefined;
    },
  },
  {
    method: 'get',
    path: '/v1/sessions/:key/tools',
    summary: "List a session's tools, and what removed each missing one",
    async handle(ctx) {
      const { config, store, principal } = ctx;
      const session = await readableSession(ctx);
      // What its latest run was allowed depends on who asked for that run.
      const run = await store.records.run(session.lastRunId ?? '');
      const authority = run?.spec.authority ?? { principal };
      const { tools, removed } = effectiveTools({
        config,
        agent: agentOf(config, session.agentId),
        session,
        run,
        authority,
      });
      return { tools, removed: removed.filter(({ tool }) => hasToolGrant(principal, tool)) };
    },
  },
];
