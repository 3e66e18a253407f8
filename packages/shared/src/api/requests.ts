// What comes in from outside, over HTTP or the queue.

import { z } from 'zod';
import { deliverToSchema } from '../config/deliver-to.ts';
import { absolutePath, idSchema, pointInTime } from '../config/fields.ts';
import { fastModeSchema, thinkingSchema } from '../config/model-schema.ts';
import { roleSchema } from '../config/principals.ts';
import { projectSchema } from '../config/projects.ts';
import { budgetSchema } from '../config/schema.ts';
import { isRecord } from '../json.ts';
import { LIMITS } from '../limits.ts';
import { QUEUE_MODES } from '../records/session.ts';
import { attachmentSchema } from '../validation/attachment-schema.ts';
import { messageText, shortText } from '../validation/text-fields.ts';

export const sessionKeySchema = z.string().regex(/^agent:[\x21-\x7e]{1,8192}$/, 'must be a session key');
export const runIdSchema = z.uuid('must be a run id');
const queueMode = z.enum(QUEUE_MODES);

export const metadataSchema = z
  .unknown()
  .refine(
    (value) => Buffer.byteLength(JSON.stringify(value) ?? '') <= LIMITS.metadataBytes,
    `must be at most ${LIMITS.metadataBytes} bytes`,
  );

/** BullMQ's range. */
export const prioritySchema = z
  .int()
  .min(0)
  .max(2 ** 21 - 1)
  .describe('As in BullMQ: lower goes first, and 0, the default, before all others.');
const priority = prioritySchema.optional();

const startAtSchema = pointInTime.describe(
  'The run waits until then. ISO 8601 with an offset, or milliseconds since 1970.',
);

const messageAttachment = attachmentSchema.extend({ encoding: z.literal('base64').optional() });
export type MessageAttachment = z.infer<typeof messageAttachment>;

const attachments = z
  .array(messageAttachment)
  .max(LIMITS.messageAttachments)
  .refine(
    (files) =>
      files.reduce((sum, { content }) => sum + Buffer.byteLength(content, 'base64'), 0) <=
      LIMITS.messageAttachmentsBytes,
    `must together have at most ${LIMITS.messageAttachmentsBytes} bytes`,
  )
  .describe('Images and PDFs, in base64.')
  .optional();

const attended = z
  .boolean()
  .describe('Somebody is there to answer questions, so the session and those below it are offered ask_user.')
  .optional();

const delivery = { deliverTo: deliverToSchema.optional(), metadata: metadataSchema.optional() };
const modelSettings = {
  model: shortText.optional(),
  thinking: thinkingSchema.optional(),
  fastMode: fastModeSchema.optional(),
};

/** Admission takes it out of a request before it reads the rest. */
export const principalField = z.object({
  principal: idSchema.optional().describe('The guest to act for. Only for admins and queue producers.'),
});

/** For a request whose other fields are ignored. */
export const principalFieldOf = (body: unknown): { principal: unknown } | undefined =>
  isRecord(body) && body.principal !== undefined ? { principal: body.principal } : undefined;

/** The part of an outside spawn that is not an argument of `sessions_spawn`. */
export const spawnEnvelopeSchema = z.object({
  requesterSessionKey: sessionKeySchema.optional(),
  startAt: startAtSchema.optional(),
  attended,
  priority,
  ...delivery,
});

export const createSessionSchema = z.strictObject({
  agentId: shortText.optional(),
  message: messageText.optional(),
  attachments,
  cwd: absolutePath.max(4096).optional().describe("The folder to work in. Default: the agent's workspace."),
  label: shortText.optional(),
  group: shortText.optional(),
  attended,
  queueMode: queueMode.optional(),
  budget: budgetSchema.optional(),
  priority,
  ...modelSettings,
  ...delivery,
});

export const updateSessionSchema = z
  .strictObject({
    label: shortText.nullable(),
    group: shortText.nullable(),
    owner: z.strictObject({
      type: z.enum(['human', 'agent']).default('human'),
      id: shortText,
      label: shortText.optional(),
    }),
    queueMode: queueMode.nullable(),
    model: shortText.nullable(),
    thinking: thinkingSchema.nullable(),
    fastMode: fastModeSchema.nullable(),
  })
  .partial();

export const sendSchema = z.strictObject({
  message: messageText,
  attachments,
  queueMode: queueMode.optional(),
  budget: budgetSchema.optional(),
  priority,
  ...modelSettings,
  ...delivery,
});

export const retrySchema = z.strictObject({ budget: budgetSchema.optional(), priority }).prefault({});

export const channelMessageSchema = z.strictObject({
  message: messageText,
  attachments,
  sender: z.preprocess(
    (sender) => (typeof sender === 'string' ? { id: sender } : sender),
    z.strictObject({ id: shortText, name: shortText.optional() }),
  ),
  group: shortText.optional(),
  thread: shortText.optional(),
  queueMode: queueMode.optional(),
  priority,
});

export const callToolSchema = z.strictObject({ sessionKey: sessionKeySchema, args: z.unknown().optional() });

/** A field that is given takes the place of the role's. */
export const createTokenSchema = roleSchema
  .extend({ name: idSchema, role: idSchema.optional(), scopes: roleSchema.shape.scopes.unwrap().optional() })
  .refine(({ role, scopes }) => role === undefined || scopes === undefined, 'takes a role or scopes, not both');

const rights = roleSchema.shape;

/** `null` takes a field away, so that the role's applies again. */
export const updatePrincipalSchema = z
  .strictObject({
    role: idSchema.nullable(),
    models: rights.models.nullable(),
    agents: rights.agents.nullable(),
    projects: rights.projects.nullable(),
    tools: rights.tools.nullable(),
    deliverTo: rights.deliverTo.nullable(),
    workspace: rights.workspace.nullable(),
    budget: rights.budget.nullable(),
    expiresAt: rights.expiresAt.nullable(),
  })
  .partial();

export const rotateTokenSchema = z
  .strictObject({
    overlapSeconds: z
      .int()
      .min(0)
      .max(90 * 86_400)
      .default(3600)
      .describe('How long the earlier tokens go on working, at most.'),
    expiresAt: rights.expiresAt
      .nullable()
      .describe('Of the new token, or null for never. Default: it lasts as long as the last one was meant to.'),
  })
  .prefault({});

export type RightsUpdate = z.input<typeof updatePrincipalSchema>;

export const addProjectSchema = projectSchema.extend({
  id: idSchema,
  path: absolutePath.max(4096),
});
