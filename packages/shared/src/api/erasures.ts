import { z } from 'zod';
import { hasScope } from '../policy/access.ts';
import type { Principal } from '../records/authority.ts';
import type { Erasure } from '../records/erasure.ts';

const MAX_WAIT_SECONDS = 300;

export const erasureOptionsSchema = z.strictObject({
  branches: z
    .enum(['delete', 'keep'])
    .optional()
    .describe("What becomes of branches and snapshots that hold work. Default: a guest's are deleted, others kept."),
});
export type ErasureOptions = z.infer<typeof erasureOptionsSchema>;

export const sessionErasureOptionsSchema = erasureOptionsSchema.extend({
  descendants: z
    .enum(['delete', 'keep'])
    .optional()
    .describe(
      'For all the sessions below it. By default only hidden children that have reported, and are no forks, go.',
    ),
});
export type SessionErasureOptions = z.infer<typeof sessionErasureOptionsSchema>;

export const erasureQuerySchema = z.strictObject({ wait: z.coerce.number().min(0).max(MAX_WAIT_SECONDS).default(0) });

export const mayReadErasure = (principal: Principal, { requestedBy }: Erasure): boolean =>
  requestedBy === principal.id || hasScope(principal, 'operator.read');

export interface ErasureView {
  erasureId: string;
  step: Erasure['step'];
  requestedAt: number;
  finishedAt?: number;
  /** What was left in place and why, one sentence each. */
  kept: string[];
}

/** What a deletion answers, beside the name of what it deletes. */
export interface ErasureReceipt {
  deleted: true;
  erasureId: string;
}

export const erasureView = ({ id, step, requestedAt, finishedAt }: Erasure, kept: string[]): ErasureView => ({
  erasureId: id,
  step,
  requestedAt,
  finishedAt,
  kept,
});
