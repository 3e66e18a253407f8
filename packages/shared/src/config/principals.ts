import { z } from 'zod';
import { count, idSchema, pointInTime } from './fields.ts';
import { SCOPES, type Scope } from './scopes.ts';

export const GUEST_SCOPES: Scope[] = ['operator.sessions.write'];

/** Rights are copied into each run, so their size is bounded. */
const MAX_PATTERNS = 256;

const pattern = z.string().min(1).max(256);
const patterns = z.array(pattern).max(MAX_PATTERNS);

const destination = z
  .strictObject({ queue: pattern.optional(), webhook: pattern.optional() })
  .refine((to) => (to.queue === undefined) !== (to.webhook === undefined), 'must be {queue: NAME} or {webhook: ID}');

const periodBudget = z
  .strictObject({ tokens: count.optional(), usd: z.number().positive().optional(), per: z.enum(['day', 'month']) })
  .refine(({ tokens, usd }) => tokens !== undefined || usd !== undefined, 'needs tokens, usd or both');
export type PeriodBudget = z.infer<typeof periodBudget>;

/** What a principal may do, as a role or a token states it. Names in the lists may hold `*`. */
export const roleSchema = z.strictObject({
  scopes: z.array(z.enum(SCOPES)).min(1).default(GUEST_SCOPES),
  models: patterns.optional().describe('As provider/model. Default: all.'),
  agents: patterns.optional().describe('Default: all.'),
  projects: patterns.optional().describe('Default: none for a guest, else all.'),
  tools: patterns.optional().describe('MCP tools and queue tools. Default: none for a guest, else all.'),
  deliverTo: z
    .preprocess((to) => (Array.isArray(to) ? to : [to]), z.array(destination).max(MAX_PATTERNS))
    .optional()
    .describe('Where results may be sent. Default: nowhere for a guest, else anywhere.'),
  workspace: z
    .enum(['own', 'shared'])
    .optional()
    .describe("A folder of its own, or the agent's workspace. Default: own for a guest, else shared."),
  budget: periodBudget.optional().describe('What all of its runs together may spend.'),
  expiresAt: pointInTime
    .transform((time) => new Date(time).getTime())
    .optional()
    .describe('When its token stops working. ISO 8601 with an offset, or milliseconds since 1970.'),
});
export type Rights = z.infer<typeof roleSchema>;

export const workspaceProblem = ({ workspace, scopes }: Rights): string | undefined =>
  workspace === 'own' && (scopes.includes('operator.write') || scopes.includes('operator.admin'))
    ? 'workspace: "own" is only for guests, which have neither operator.write nor operator.admin'
    : undefined;

export const principalsSchema = z
  .strictObject({
    roles: z.record(idSchema, roleSchema).default({}),
    guest: roleSchema.omit({ scopes: true, expiresAt: true }).prefault({}),
    queue: roleSchema.prefault({}),
    maxBacklog: count.default(100_000),
    maxConcurrent: count.optional(),
    maxDiskMb: count.max(2 ** 30).default(10_240),
  })
  .prefault({});
