// The built-in tools' names, which tool policy refers to and configured tools may not reuse.
import { z } from 'zod';

export const FILE_TOOLS = ['read', 'write', 'edit', 'ls', 'grep', 'glob'];
export const COMMAND_TOOLS = ['exec', 'process'];
export const WEB_TOOLS = ['web_fetch'];
export const ASK_USER = 'ask_user';

export const SESSION_TOOL_NAMES = [
  'sessions_spawn',
  'sessions_yield',
  'subagents',
  'agents_wait',
  'sessions_send',
  'sessions_list',
  'sessions_history',
  'sessions',
  'agents_list',
  'message',
] as const;
export type SessionToolName = (typeof SESSION_TOOL_NAMES)[number];

export const BUILT_IN_TOOLS: readonly string[] = [
  ...FILE_TOOLS,
  ...COMMAND_TOOLS,
  ...WEB_TOOLS,
  ...SESSION_TOOL_NAMES,
  ASK_USER,
];

/** Offered when a run needs them, whatever its policy. */
const RUNTIME_TOOLS = ['structured_output', 'read_transcript', 'find_tools', 'call_tool'];

export const isBuiltInTool = (name: string): boolean => BUILT_IN_TOOLS.includes(name) || RUNTIME_TOOLS.includes(name);

/** A name that no tool can have would match nothing, and so deny nothing. */
export const toolName = z
  .string()
  .trim()
  .min(1)
  .max(128)
  .refine((name) => /^[\w*:-]*$/.test(name), 'must be one tool or group, in letters, digits, "_", "-" and "*"');
