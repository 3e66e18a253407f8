import { z } from 'zod';
import { queueNameSchema } from './deliver-to.ts';
import { plainName } from './fields.ts';

const queueToolSchema = z.strictObject({
  description: z.string().min(1).max(4000),
  /** JSON Schema of the arguments. */
  parameters: z.looseObject({ type: z.literal('object') }).default({ type: 'object', properties: {} }),
  queue: queueNameSchema,
  timeoutSeconds: z
    .number()
    .positive()
    .max(7 * 86_400)
    .default(300),
  /** The call returns at once, and its result comes as a later turn. */
  detached: z.boolean().default(false),
});
export type QueueTool = z.infer<typeof queueToolSchema>;

/** By the tool's name. */
export const queueToolsSchema = z.record(plainName(64), queueToolSchema).default({});
