import { z } from 'zod';
import { agentEntrySchema, agentFields } from './agent-schema.ts';
import { deliverToSchema } from './deliver-to.ts';
import { count, httpUrl, idSchema, seconds } from './fields.ts';
import { acpSchema } from './harnesses.ts';
import { mcpServersSchema } from './mcp-servers.ts';
import { providerSchema } from './model-schema.ts';
import { cloudWorkersSchema } from './placement.ts';
import { principalsSchema } from './principals.ts';
import { gitHostsSchema, projectSchema } from './projects.ts';
import { queueToolsSchema } from './queue-tools.ts';
import { toolFilterSchema, toolPolicyFields } from './tool-policy-schema.ts';

export const budgetSchema = z.strictObject({
  tokens: count.optional(),
  usd: z.number().positive().optional(),
});
export type Budget = z.infer<typeof budgetSchema>;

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
