import { pendingMessages } from '@brood/shared';
import { askAdmission } from '../admission.ts';
import type { Route } from '../route.ts';
import { readableSession, sessionKeyOf } from './lookups.ts';

export const pendingRoutes: Route[] = [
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
    handle: (ctx) =>
      askAdmission(ctx, { type: 'withdraw', sessionKey: sessionKeyOf(ctx), messageId: ctx.request.params.id ?? '' }),
  },
];
