import { z } from 'zod';
import { askRulesSchema } from './ask-rules.ts';
import { deliverToSchema } from './deliver-to.ts';
import { count, httpUrl, idSchema } from './fields.ts';
import { acpSchema, agentRuntimeSchema } from './harnesses.ts';
import { mcpServersSchema } from './mcp-servers.ts';
import { cloudWorkersSchema } from './placement.ts';
import { principalsSchema } from './principals.ts';
import { gitHostsSchema, projectSchema } from './projects.ts';
import { queueToolsSchema } from './queue-tools.ts';
import { networkSchema, sandboxLimitsSchema } from './sandbox.ts';
import { toolName } from './tool-names.ts';

const seconds = z.int().nonnegative();

export const THINKING_LEVELS = ['off', 'minimal', 'low', 'medium', 'high', 'xhigh'] as const;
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

const toolNames = z.array(toolName).max(256);
const filterFields = {
  allow: toolNames.optional(),
  deny: toolNames.optional(),
  ask: askRulesSchema.meta({ hiddenFromModels: true }).optional(),
};
export const toolFilterSchema = z.strictObject(filterFields);
export type ToolFilter = z.infer<typeof toolFilterSchema>;

const toolPolicyFields = {
  ...filterFields,
  profile: z.enum(['minimal', 'coding', 'messaging', 'full']).optional(),
  alsoAllow: toolNames.optional(),
  byProvider: z.record(z.string(), toolFilterSchema).optional(),
  toolsBySender: z.record(z.string(), toolFilterSchema).optional(),
  sandbox: z.strictObject({ tools: toolFilterSchema }).optional(),
  subagents: z.strictObject({ tools: toolFilterSchema }).optional(),
};

export const budgetSchema = z.strictObject({
  tokens: count.optional(),
  usd: z.number().positive().optional(),
});
export type Budget = z.infer<typeof budgetSchema>;

const modelChoiceSchema = z.union([
  z.string().min(1),
  z.strictObject({ primary: z.string().min(1), fallbacks: z.array(z.string().min(1)).optional() }),
]);
export type ModelChoice = z.infer<typeof modelChoiceSchema>;

const agentFields = {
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

const agentEntrySchema = z.strictObject({
  ...agentFields,
  name: z.string().optional(),
  description: z.string().optional(),
  tools: z.strictObject(toolPolicyFields).optional(),
  runtime: agentRuntimeSchema.optional(),
});
export type AgentEntry = z.infer<typeof agentEntrySchema>;

const audienceFields = {
  tools: toolFilterSchema.optional(),
  toolsBySender: z.record(z.string(), toolFilterSchema).optional(),
};

const channelSchema = z.strictObject({
  ...audienceFields,
  deliverTo: deliverToSchema,
  agentId: idSchema.optional(),
  /** Principals that may bring its messages in, beside those with `operator.write`. */
  bridges: z.array(z.string()).default(['queue']),
  threads: z.boolean().default(false),
  /** Its bridge shows questions and brings their answers back. */
  attended: z.boolean().default(false),
  replies: z.enum(['automatic', 'message_tool']).default('automatic'),
  groups: z.record(z.string(), z.strictObject(audienceFields)).optional(),
});
export type ChannelSettings = z.infer<typeof channelSchema>;

const webhookSchema = z.strictObject({
  url: httpUrl,
  secret: z
    .string()
    .regex(/^(whsec_)?[A-Za-z0-9+/]{32,}={0,2}$/, 'must be base64 of at least 24 bytes: try `openssl rand -base64 32`'),
});

export const configSchema = z.strictObject({
  models: z
    .strictObject({
      providers: z.record(idSchema, providerSchema).default({}),
      retry: z
        .strictObject({
          attempts: count.default(6),
          minDelayMs: count.default(500),
          maxDelayMs: count.default(30_000),
          maxWaitSeconds: seconds.default(86_400),
        })
        .prefault({}),
    })
    .prefault({}),
  agents: z
    .strictObject({
      defaults: z.strictObject(agentFields).default({}),
      entries: z.record(idSchema, agentEntrySchema).default({}),
    })
    .prefault({}),
  tools: z
    .strictObject({
      ...toolPolicyFields,
      sessions: z.strictObject({ visibility: z.enum(['all', 'agent', 'tree', 'self']).default('all') }).prefault({}),
      approvals: z.strictObject({ timeoutSeconds: count.max(30 * 86_400).default(86_400) }).prefault({}),
      agentToAgent: z
        .strictObject({ enabled: z.boolean().default(true), allow: z.array(z.string()).default(['*']) })
        .prefault({}),
      swarm: z
        .strictObject({
          enabled: z.boolean().default(true),
          maxConcurrent: count.default(32),
          maxChildrenPerGroup: count.default(50),
          maxTotalPerGroup: count.default(200),
        })
        .prefault({}),
    })
    .prefault({}),
  session: z
    .strictObject({
      maxForkTokens: count.default(100_000),
      maxMessageHops: count.default(8),
      retentionDays: z.number().positive().default(7),
    })
    .prefault({}),
  history: z
    .strictObject({
      runDays: z.number().positive().max(36_500).default(90),
      conversationDays: z.number().positive().max(36_500).optional(),
    })
    .prefault({}),
  budgets: z
    .strictObject({
      tree: z
        .strictObject({ spawns: count.default(1000), tokens: count.default(100_000_000), usd: budgetSchema.shape.usd })
        .prefault({}),
      warnings: z
        .strictObject({ atPercent: count.max(100).default(80), deliverTo: deliverToSchema.optional() })
        .prefault({}),
    })
    .prefault({}),
  principals: principalsSchema,
  audit: z
    .strictObject({ days: z.number().positive().max(36_500).default(365), maxEntries: count.default(200_000) })
    .prefault({}),
  schedules: z
    .strictObject({ maxPerPrincipal: count.default(100), minIntervalSeconds: count.max(86_400).default(60) })
    .prefault({}),
  projects: z.record(idSchema, projectSchema).default({}),
  gitHosts: gitHostsSchema,
  worktrees: z
    .strictObject({
      idleDays: z.number().positive().default(7),
      setupSecretFiles: z.array(z.string().min(1)).default([]),
      setupTimeoutSeconds: count.max(86_400).default(600),
      dependencies: z
        .union([
          z.boolean(),
          z.array(z.string().regex(/^[^/]+(\/[^/]+)?$/, 'must be a folder name, like deps or lib/deps')),
        ])
        .default(true),
    })
    .prefault({}),
  checkpoints: z
    .strictObject({
      enabled: z.boolean().default(true),
      keep: count.max(1000).default(50),
      maxAgeDays: z.number().positive().default(30),
    })
    .prefault({}),
  checks: z
    .strictObject({ retries: z.int().min(0).max(100).default(3), timeoutSeconds: count.max(86_400).default(1800) })
    .prefault({}),
  cloudWorkers: cloudWorkersSchema,
  acp: acpSchema.prefault({}),
  mcpServers: mcpServersSchema.default({}),
  queueTools: queueToolsSchema,
  channels: z.record(idSchema, channelSchema).default({}),
  threadBindings: z.strictObject({ defaultSpawnContext: z.enum(['isolated', 'fork']).default('fork') }).prefault({}),
  webhooks: z.record(idSchema, webhookSchema).default({}),
  gateway: z
    .strictObject({
      publicUrl: httpUrl.optional(),
      controlUi: z.strictObject({ enabled: z.boolean().default(true) }).prefault({}),
      maxRequestsPerSecond: count.default(10_000),
    })
    .prefault({}),
  executor: z
    .strictObject({
      slots: count.default(2500),
      drainSeconds: seconds.default(25),
      leaseSeconds: z.number().min(2).default(15),
    })
    .prefault({}),
});

/** The configuration file after validation. `resolveConfig` turns it into what the services use. */
export type Settings = z.infer<typeof configSchema>;
