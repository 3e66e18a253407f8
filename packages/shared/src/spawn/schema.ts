import { z } from 'zod';
import { shellCommand } from '../config/fields.ts';
import { fastModeSchema, thinkingSchema } from '../config/model-schema.ts';
import { budgetSchema } from '../config/schema.ts';
import { toolFilterSchema } from '../config/tool-policy-schema.ts';
import { LIMITS } from '../limits.ts';
import { attachmentSchema, isPlainName } from '../validation/attachment-schema.ts';
import { messageText, shortText } from '../validation/text-fields.ts';

const pathText = z
  .string()
  .max(4096)
  .refine((text) => !text.includes('\0'), 'must not hold a NUL character');

export const spawnSchema = z
  .strictObject({
    task: messageText.describe('What to do and what to return, in full: it does not see this conversation.'),
    taskName: z
      .string()
      .regex(/^[a-z][a-z0-9_-]{0,63}$/, 'must match [a-z][a-z0-9_-]{0,63}')
      .refine((name) => name !== 'last' && name !== 'all', '"last" and "all" are reserved')
      .describe('A lowercase handle for it, like review_api.'),
    label: shortText.describe('A short title for the work.'),
    agentId: shortText.describe('Run it as another agent, from agents_list.'),
    user: shortText.describe('The participant it acts for. Required once several have spoken in this turn.'),
    context: z.enum(['isolated', 'fork']).describe('fork: it does see this conversation. Costs more tokens.'),
    runtime: z.enum(['subagent', 'acp']).describe('acp: run it in an external coding harness.'),
    resumeSessionId: shortText.describe('With acp: an earlier harness session to continue.'),
    streamTo: z.enum(['parent']).describe('With acp: relay its progress to you.'),
    model: shortText.describe('provider/model. Only if asked for one.'),
    thinking: thinkingSchema.describe('Reasoning effort.'),
    fastMode: fastModeSchema.describe("The provider's priority tier; auto: for the first minute."),
    runTimeoutSeconds: z
      .int({ error: 'must be a whole number of seconds' })
      .nonnegative()
      .describe('Running time allowed. 0: no limit.'),
    cwd: pathText.describe('The folder its tools start in.'),
    projectId: shortText.describe('A project to work in, from agents_list. Set worktree too.'),
    projectGitUrl: pathText.describe('With visible: a repository to clone and work in.'),
    worktree: z.boolean().describe('Give it its own git worktree and branch, for edits in parallel.'),
    worktreeName: z
      .string()
      .regex(/^[a-z0-9][a-z0-9-]{0,63}$/, 'must match [a-z0-9][a-z0-9-]{0,63}')
      .describe('With worktree: names its branch, brood/<name>.'),
    worktreeBaseRef: pathText.describe('With worktree: the git ref to start from. Default: HEAD.'),
    check: shellCommand.describe(
      'A shell command, such as npm test, that must pass before it is done. Failures go back to it.',
    ),
    worktreeCarryChanges: z.boolean().describe('With worktree: it also gets your uncommitted changes.'),
    placement: z
      .strictObject({
        kind: z.enum(['local', 'profile']),
        profileId: shortText,
        os: shortText,
        machineClass: shortText,
      })
      .partial()
      .describe('With visible and worktree: the cloud profile to run on.'),
    thread: z.boolean().describe('Bind it to a new thread, where its replies go.'),
    mode: z.enum(['run', 'session']).describe('With thread: session keeps it there for follow-ups.'),
    cleanup: z.enum(['keep', 'delete']).describe('delete: archive it once its result is delivered.'),
    expectsCompletionMessage: z.boolean().describe('false: you never get its result.'),
    completionTarget: z
      .enum(['parent'])
      .describe('Keep its result from the user: your reply to that result is not shown to them.'),
    sandbox: z.enum(['inherit', 'require']).describe('require: refuse unless it would be sandboxed.'),
    visible: z.boolean().describe('A lasting session in the dashboard. Only if the user wants one.'),
    group: shortText.describe('With visible: the heading that the dashboard lists it under.'),
    collect: z.boolean().describe('For large batches: get its result with agents_wait, not sessions_yield.'),
    groupId: shortText.describe('With collect: a name for the batch. Each batch has its own limit on size.'),
    outputSchema: z.record(z.string(), z.unknown()).describe('JSON text of a JSON Schema that its result must fit.'),
    lightContext: z.boolean().describe("Skip the workspace's AGENTS.md."),
    attachments: z.array(attachmentSchema).max(LIMITS.attachments).describe('Files for it to read.'),
    attachAs: z
      .strictObject({
        mountPath: shortText
          .refine((path) => path.split('/').filter(Boolean).every(isPlainName), 'must be a path without "." or ".."')
          .optional(),
      })
      .describe('The folder name its attachments appear under.'),
    tools: toolFilterSchema.describe('Narrow its tools, by name.'),
    budget: budgetSchema.describe('A cap for it and its descendants.'),
  })
  .partial()
  .required({ task: true });

export type SpawnArgs = z.infer<typeof spawnSchema>;

export interface SpawnReceipt {
  status: 'accepted';
  runId: string;
  childSessionKey: string;
  mode: 'run' | 'session';
  context: 'isolated' | 'fork';
  /** Absent for a harness that keeps its own default. */
  resolvedModel?: string;
  resolvedProvider?: string;
  note?: string;
  warning?: string;
  groupId?: string;
  threadId?: string;
  /** The run waits until this time. */
  startAt?: number;
  owner?: { type: 'human' | 'agent'; id: string; label: string };
  sessionUrl?: string;
  placement?: { kind: 'profile'; profileId: string; os: string; machineClass: string };
}
