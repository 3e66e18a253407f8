import { z } from 'zod';
import { askRulesSchema } from './ask-rules.ts';
import { toolName } from './tool-names.ts';

const toolNames = z.array(toolName).max(256);
const filterFields = {
  allow: toolNames.optional(),
  deny: toolNames.optional(),
  ask: askRulesSchema.meta({ hiddenFromModels: true }).optional(),
};
export const toolFilterSchema = z.strictObject(filterFields);
export type ToolFilter = z.infer<typeof toolFilterSchema>;

export const toolPolicyFields = {
  ...filterFields,
  profile: z.enum(['minimal', 'coding', 'messaging', 'full']).optional(),
  alsoAllow: toolNames.optional(),
  byProvider: z.record(z.string(), toolFilterSchema).optional(),
  toolsBySender: z.record(z.string(), toolFilterSchema).optional(),
  sandbox: z.strictObject({ tools: toolFilterSchema }).optional(),
  subagents: z.strictObject({ tools: toolFilterSchema }).optional(),
};
