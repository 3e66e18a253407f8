// The session tools as models see them. Every word here is read on every model call.

import { z } from 'zod';
import type { SessionToolName } from '../config/tool-names.ts';
import { LIMITS } from '../limits.ts';
import { spawnSchema } from '../spawn/schema.ts';
import { messageText, shortText } from '../validation/text-fields.ts';

const handle = z.string().min(1).max(1024);
const until = z.enum(['any', 'all']);
const MAX_WAIT_SECONDS = 24 * 3600;

export const SESSION_TOOLS = {
  sessions_spawn: {
    description:
      'Start a sub-agent on a task. Returns at once; its result reaches you later. Only task is needed: leave out what you have no reason to set.',
    parameters: spawnSchema,
  },
  sessions_yield: {
    description: 'End this turn and wait, at no cost, for your sub-agents. You are woken with their results.',
    parameters: z
      .strictObject({
        until: until.describe('all (default): wake when every result is in. any: at the first.'),
        message: z.string().max(LIMITS.announcedChars).describe('A note to yourself, handed back when you wake.'),
        acknowledgment: z
          .string()
          .describe('What to tell whoever is waiting for you, such as what you need from them.'),
        waitFor: z
          .enum(['message'])
          .describe(
            'Pause until you are sent a message. Only if your task says to, or you cannot go on without an answer.',
          ),
      })
      .partial(),
  },
  subagents: {
    description: 'List or cancel your sub-agents, or read a result. Never poll with it.',
    parameters: z
      .strictObject({
        action: z
          .enum(['list', 'wait', 'cancel', 'result', 'diff'])
          .describe(
            'Default: list. cancel stops descendants too. result reads a result that was cut; diff, the changes in its worktree.',
          ),
        runId: handle.describe(
          'For cancel, result and diff: a runId, session key, taskName, list index, "last" or "all".',
        ),
        target: handle.describe('Another name for runId.'),
        runIds: z.array(handle).max(32).describe('For wait: up to 32 runs.'),
        until: until.describe('For wait. Default: any.'),
        timeoutSeconds: z.number().min(0).max(60).describe('For wait: 0 to 60. Default: 30.'),
        offset: z.int().nonnegative().describe('For list, result and diff: where to go on from.'),
      })
      .partial(),
  },
  agents_wait: {
    description: 'Wait for sub-agents spawned with collect, and get their results. Repeat with the ids still pending.',
    parameters: z.strictObject({
      ids: z.array(handle).min(1).max(1000).describe('Their runIds, up to 1,000.'),
      until: until.optional().describe('any (default): return at the first result. all: at the last.'),
      timeoutSeconds: z.number().min(0).max(MAX_WAIT_SECONDS).optional().describe('Default: 30.'),
    }),
  },
  sessions_send: {
    description:
      'Send a message to another session: steer a running sub-agent, continue a paused one, or start a turn.',
    parameters: z
      .strictObject({
        message: messageText.describe('What to say.'),
        sessionKey: handle.describe("The target's key, or a sub-agent's taskName or runId."),
        label: shortText.describe('Or its label.'),
        agentId: shortText.describe("Or this agent's main session."),
        mode: z
          .enum(['steer', 'followup', 'notify', 'resume'])
          .describe('Default: whichever fits. followup: a separate turn. notify: context only, wakes nothing.'),
        timeoutSeconds: z.number().min(0).max(MAX_WAIT_SECONDS).describe('How long to wait for the reply. Default: 0.'),
      })
      .partial()
      .required({ message: true }),
  },
  sessions_list: {
    description: 'List the sessions you can see, newest first.',
    parameters: z
      .strictObject({
        agentId: shortText.describe("Only this agent's."),
        limit: z.int().min(1).max(200).describe('Default: 50.'),
        cursor: shortText.describe('For more: the nextCursor you were given.'),
      })
      .partial(),
  },
  sessions_history: {
    description: "Read the end of a session's transcript.",
    parameters: z
      .strictObject({
        sessionKey: handle.describe("Its key, or a sub-agent's taskName or runId."),
        limit: z.int().min(1).max(200).describe('Default: 20.'),
        before: z.int().nonnegative().describe('For earlier messages: the nextBefore you were given.'),
        includeTools: z.boolean().describe('Include tool calls and their results.'),
      })
      .partial()
      .required({ sessionKey: true }),
  },
  sessions: {
    description:
      "List the cloud profiles that a sub-agent can be placed on, or one profile's systems and machine classes.",
    parameters: z
      .strictObject({
        action: z.enum(['cloud_profiles']),
        profileId: shortText.describe('The profile to describe.'),
        offset: z.int().nonnegative().describe('The nextOffset of the page before.'),
      })
      .partial()
      .required({ action: true }),
  },
  agents_list: {
    description: 'List the agents you can spawn, and the projects they can work in.',
    parameters: z.strictObject({}),
  },
  message: {
    description: 'Send a message to the people in this chat.',
    parameters: z.strictObject({
      message: messageText.describe('What to say.'),
      action: z.enum(['send']).optional().describe('The only action there is.'),
    }),
  },
} as const satisfies Record<SessionToolName, { description: string; parameters: z.ZodType }>;

export type SessionToolArgs<Name extends SessionToolName> = z.infer<(typeof SESSION_TOOLS)[Name]['parameters']>;

export const isSessionTool = (name: string): name is SessionToolName => Object.hasOwn(SESSION_TOOLS, name);
