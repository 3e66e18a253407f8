import { z } from 'zod';
import { idSchema, pointInTime } from '../config/fields.ts';

/** One admin action. It holds names, ids and settings, and never a token or what a user wrote. */
export interface AuditEntry {
  at: number;
  /** The principal that acted. */
  actor: string;
  /** An HTTP method and route, such as `DELETE /v1/tokens/:name`, or `job NAME` on the public queue. */
  action: string;
  /** What it was done to: the route's parameters, and the ids in the request. */
  target: Record<string, string>;
  /** Whose work that is, where it is not the actor's. */
  owner?: string;
  /** The rights and settings that were asked for. */
  settings?: Record<string, unknown>;
  /** `ok`, or the code of the refusal. Absent while it is under way, or if its process died first. */
  outcome?: string;
}

export interface AuditPage {
  entries: AuditEntry[];
  nextCursor?: string;
}

const time = z.preprocess((text) => (/^\d+$/.test(String(text)) ? Number(text) : text), pointInTime.or(z.iso.date()));

export const auditQuerySchema = z.strictObject({
  actor: idSchema.optional().describe('Only what this principal did.'),
  since: time.transform((given) => new Date(given).getTime()).optional(),
  limit: z.coerce.number().int().min(1).max(1000).default(100),
  cursor: z.string().max(64).optional(),
});
export type AuditQuery = z.infer<typeof auditQuerySchema>;
