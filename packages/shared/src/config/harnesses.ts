import { z } from 'zod';
import { own } from '../text.ts';
import { plainName, programFields, timeoutSeconds } from './fields.ts';

const nameSchema = plainName(32);

const permissionModeSchema = z.enum(['ask', 'approve-reads', 'approve-all', 'deny-all']);
export type PermissionMode = z.infer<typeof permissionModeSchema>;

interface Preset {
  command: string;
  args: string[];
  install: string;
  /** Left alone, most harnesses edit and run commands without asking. This makes them ask. */
  asking?: { mode?: string; env?: Record<string, string> };
}

/** Installed programs, not `npx`: that would run whatever the task's folder or the registry supplies under the name. */
const PRESETS: Record<string, Preset> = {
  claude: {
    command: 'claude-agent-acp',
    args: [],
    install: 'npm install -g @agentclientprotocol/claude-agent-acp',
    asking: { mode: 'default' },
  },
  codex: {
    command: 'codex-acp',
    args: [],
    install: 'npm install -g @agentclientprotocol/codex-acp',
    asking: { mode: 'read-only' },
  },
  gemini: {
    command: 'gemini',
    args: ['--acp'],
    install: 'npm install -g @google/gemini-cli',
    asking: { mode: 'default' },
  },
  opencode: {
    command: 'opencode',
    args: ['acp'],
    install: 'npm install -g opencode-ai',
    // It does not pass on what its own sub-agents ask, and they wait for ever. So starting one is a question too.
    asking: { env: { OPENCODE_PERMISSION: '{"edit":"ask","bash":"ask","webfetch":"ask","task":"ask"}' } },
  },
  droid: { command: 'droid', args: ['exec', '--output-format', 'acp'], install: 'npm install -g droid' },
};

export const acpSchema = z
  .strictObject({
    /** A harness runs outside the sandbox, so none runs unless it is listed here. */
    allowedAgents: z.array(nameSchema).default([]),
    defaultAgent: nameSchema.optional(),
    permissionMode: permissionModeSchema.default('ask'),
    startupTimeoutSeconds: timeoutSeconds.default(60),
    /** A harness is silent while one of its commands runs, and they allow a command up to ten minutes. */
    idleTimeoutSeconds: timeoutSeconds.default(900),
    /** Each progress notice can cost the requester a model call. */
    streamIntervalSeconds: timeoutSeconds.default(30),
    agents: z
      .record(
        nameSchema,
        z.strictObject({
          ...programFields,
          permissionMode: permissionModeSchema.optional(),
          /** One of the harness's own session modes. */
          mode: z.string().min(1).optional(),
        }),
      )
      .default({}),
  })
  .superRefine(({ allowedAgents, defaultAgent, agents }, context) => {
    const refuse = (path: string[], message: string) => context.addIssue({ code: 'custom', path, message });
    for (const id of new Set([...allowedAgents, ...Object.keys(agents)])) {
      if (own(PRESETS, id) || own(agents, id)?.command) continue;
      refuse(['agents', id, 'command'], `is needed, as "${id}" is not one of ${Object.keys(PRESETS).join(', ')}`);
    }
    if (defaultAgent && !allowedAgents.includes(defaultAgent)) refuse(['defaultAgent'], 'must be in allowedAgents');
  });
export type AcpSettings = z.infer<typeof acpSchema>;

/** An agent entry's `runtime`. Without `acp.agent`, the harness is the one with the entry's id. */
export const agentRuntimeSchema = z.discriminatedUnion('type', [
  z.strictObject({ type: z.literal('embedded') }),
  z.strictObject({
    type: z.literal('acp'),
    acp: z.strictObject({ agent: nameSchema.optional(), cwd: z.string().min(1).optional() }).optional(),
  }),
]);

export interface Harness {
  id: string;
  command: string;
  args: string[];
  env: Record<string, string>;
  /** The command that installs it, for when it is missing. */
  install?: string;
  mode?: string;
  permissionMode: PermissionMode;
  startupTimeoutSeconds: number;
  idleTimeoutSeconds: number;
}

/** Undefined unless the operator has allowed it. */
export function resolveHarness(acp: AcpSettings, id: string): Harness | undefined {
  const preset = own(PRESETS, id);
  const configured = own(acp.agents, id);
  const command = configured?.command ?? preset?.command;
  if (!acp.allowedAgents.includes(id) || command === undefined) return undefined;
  const permissionMode = configured?.permissionMode ?? acp.permissionMode;
  const asking = permissionMode === 'approve-all' ? undefined : preset?.asking;
  return {
    id,
    command,
    args: configured?.args ?? preset?.args ?? [],
    env: { ...asking?.env, ...configured?.env },
    install: configured?.command ? undefined : preset?.install,
    mode: configured?.mode ?? asking?.mode,
    permissionMode,
    startupTimeoutSeconds: acp.startupTimeoutSeconds,
    idleTimeoutSeconds: acp.idleTimeoutSeconds,
  };
}

/** Stands for its model, which a harness does not report. */
export const harnessModel = ({ id }: Harness): string => `acp/${id}`;
