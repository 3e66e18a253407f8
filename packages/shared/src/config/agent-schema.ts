import { z } from 'zod';
import { count, idSchema, seconds } from './fields.ts';
import { agentRuntimeSchema } from './harnesses.ts';
import { fastModeSchema, thinkingSchema } from './model-schema.ts';
import { networkSchema, sandboxLimitsSchema } from './sandbox.ts';
import { toolPolicyFields } from './tool-policy-schema.ts';

const modelChoiceSchema = z.union([
  z.string().min(1),
  z.strictObject({ primary: z.string().min(1), fallbacks: z.array(z.string().min(1)).optional() }),
]);
export type ModelChoice = z.infer<typeof modelChoiceSchema>;

export const agentFields = {
  instructions: z.string().optional(),
  workspace: z.string().min(1).optional(),
  model: modelChoiceSchema.optional(),
  models: z
    .record(
      z.string(),
      z.strictObject({
        alias: z.string().min(1).optional(),
        params: z.strictObject({ thinking: thinkingSchema.optional(), fastMode: fastModeSchema.optional() }).optional(),
      }),
    )
    .optional(),
  thinkingDefault: thinkingSchema.optional(),
  timeoutSeconds: seconds.optional(),
  maxModelCallsPerTurn: count.optional(),
  bootstrapMaxChars: count.optional(),
  skillPaths: z.array(z.string().min(1)).optional(),
  sandbox: z
    .strictObject({
      mode: z.enum(['all', 'non-main', 'off']),
      network: networkSchema,
      askForHosts: z.boolean(),
      limits: sandboxLimitsSchema,
      workspaceAccess: z.enum(['rw', 'ro']),
      paths: z.array(z.string().min(1)),
      allowSecretFiles: z.array(z.string().min(1)),
      env: z.record(z.string().regex(/^[A-Za-z_]\w*$/), z.string().regex(/^[^\0]*$/, 'cannot hold a NUL character')),
    })
    .partial()
    .optional(),
  subagents: z
    .strictObject({
      model: modelChoiceSchema,
      thinking: thinkingSchema,
      maxConcurrent: count,
      maxChildrenPerAgent: count.max(10_000),
      maxSpawnDepth: count.max(32),
      runTimeoutSeconds: seconds,
      maxRunTimeoutSeconds: count,
      maxPauseSeconds: count,
      archiveAfterMinutes: z.number().nonnegative(),
      allowAgents: z.array(z.string()),
      requireAgentId: z.boolean(),
      delegateToolsTo: z.array(idSchema),
      delegationMode: z.enum(['prefer', 'suggest']),
    })
    .partial()
    .optional(),
};

export const agentEntrySchema = z.strictObject({
  ...agentFields,
  name: z.string().optional(),
  description: z.string().optional(),
  tools: z.strictObject(toolPolicyFields).optional(),
  runtime: agentRuntimeSchema.optional(),
});
export type AgentEntry = z.infer<typeof agentEntrySchema>;
