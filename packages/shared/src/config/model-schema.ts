import { z } from 'zod';
import { count, httpUrl } from './fields.ts';

const THINKING_LEVELS = ['off', 'minimal', 'low', 'medium', 'high', 'xhigh'] as const;
export const thinkingSchema = z.enum(THINKING_LEVELS);
export const fastModeSchema = z.union([z.boolean(), z.literal('auto')]);
export type Thinking = z.infer<typeof thinkingSchema>;
export type FastMode = z.infer<typeof fastModeSchema>;

/** Dollars per million tokens. */
const priceSchema = z.strictObject({
  input: z.number().nonnegative(),
  output: z.number().nonnegative(),
  cacheRead: z.number().nonnegative().optional(),
  cacheWrite: z.number().nonnegative().optional(),
});
export type Price = z.infer<typeof priceSchema>;

const modelInputSchema = z.enum(['text', 'image', 'pdf']);
export type ModelInput = z.infer<typeof modelInputSchema>;

/** It becomes part of an address. */
const cloudName = z.string().regex(/^[a-z0-9][a-z0-9.:-]*$/, 'must be lower-case letters, digits and "-"');

export const providerSchema = z.strictObject({
  api: z
    .enum([
      'openai-completions',
      'openai-responses',
      'anthropic-messages',
      'google-generative-ai',
      'bedrock-converse-stream',
      'google-vertex',
      'azure-openai-responses',
      'ollama',
    ])
    .optional(),
  baseUrl: httpUrl.optional(),
  apiKey: z.string().optional(),
  apiKeyFile: z.string().min(1).optional(),
  headers: z.record(z.string(), z.string()).optional(),
  region: cloudName.optional(),
  project: cloudName.optional(),
  maxTools: count.optional(),
  maxConcurrent: count.optional(),
  idleTimeoutSeconds: count.default(300),
  models: z
    .array(
      z.strictObject({
        id: z.string().min(1),
        name: z.string().optional(),
        contextWindow: count.optional(),
        maxTokens: count.optional(),
        maxTools: count.optional(),
        input: z.array(modelInputSchema).min(1).optional(),
        cost: priceSchema.optional(),
      }),
    )
    .optional(),
});
export type ProviderSettings = z.infer<typeof providerSchema>;
