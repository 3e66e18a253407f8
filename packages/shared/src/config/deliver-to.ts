import { z } from 'zod';

/** The public queue that outside services put their jobs on. */
export const SPAWN_QUEUE = 'brood-spawn';

/** The public queue on which the answers of queue tools come back. */
export const TOOL_RESULT_QUEUE = 'brood-tool-results';

export const queueNameSchema = z
  .string()
  .regex(/^[\w{][\w.{}-]{0,127}$/, 'must be 1 to 128 letters, digits, ".", "_", "-" or braces')
  .refine(
    (name) => name !== SPAWN_QUEUE && name !== TOOL_RESULT_QUEUE,
    `cannot be ${SPAWN_QUEUE} or ${TOOL_RESULT_QUEUE}, which are Brood's own`,
  );

export const deliverToSchema = z
  .strictObject({ queue: queueNameSchema.optional(), webhook: z.string().min(1).max(64).optional() })
  .refine((to) => (to.queue === undefined) !== (to.webhook === undefined), 'must be {queue: NAME} or {webhook: ID}')
  .transform((to) => to as DeliverTo);

export type DeliverTo = { queue: string } | { webhook: string };
