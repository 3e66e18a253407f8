import { z } from 'zod';
import { accepted, count, named, nextCursor, type Responses, text } from './common.ts';
import { message, pendingMessage, session } from './record-schemas.ts';

const sent = named('Sent', accepted.extend({ sessionKey: text, messageId: text, targetDisposition: text }));

export const SESSION_RESPONSES: Responses = {
  'post /v1/sessions': named('CreatedSession', z.object({ sessionKey: text, runId: text.optional() })),
  'get /v1/sessions': named('SessionPage', z.object({ sessions: z.array(session), nextCursor })),
  'get /v1/groups': named('Groups', z.object({ groups: z.array(text) })),
  'get /v1/sessions/:key': session,
  'patch /v1/sessions/:key': session,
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
};
