import { roleSchema, SCOPES } from '@brood/shared';
import { z } from 'zod';
import { count, named, nextCursor, type Responses, text, time } from './common.ts';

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

export const PRINCIPAL_RESPONSES: Responses = {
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
};
