// The session tools. A model's calls and calls from outside both end here.

import {
  argumentsOrRefuse,
  refuse,
  removedBy,
  SESSION_TOOLS,
  type SessionToolName,
  type ToolReply,
  toolNotAllowed,
} from '@brood/shared';
import type { z } from 'zod';
import { agentsWait } from './agents-wait.ts';
import type { Call, SessionTool } from './call.ts';
import { sessions } from './cloud-profiles.ts';
import { agentsList, sessionsHistory, sessionsList, yieldWithoutWaiting } from './read-only-tools.ts';
import { message, sessionsSend } from './send-tools.ts';
import { subagents } from './subagents.ts';

/** Spawns come in batches, and are handled by `commands/spawn.ts`. */
export type SingleToolName = Exclude<SessionToolName, 'sessions_spawn'>;

const TOOLS: { [Name in SingleToolName]: SessionTool<Name> } = {
  sessions_yield: yieldWithoutWaiting,
  subagents,
  agents_wait: agentsWait,
  sessions_send: sessionsSend,
  sessions_list: sessionsList,
  sessions_history: sessionsHistory,
  agents_list: agentsList,
  sessions,
  message,
};

export async function callTool(call: Call, name: SingleToolName, args: unknown): Promise<ToolReply> {
  const layer = removedBy(call.actor, name);
  // A call that was allowed when it took effect still gets its true result.
  if (layer && !(await call.tookEffect?.())) refuse(toolNotAllowed(name, layer));
  const parameters: z.ZodType = SESSION_TOOLS[name].parameters;
  return TOOLS[name](call, argumentsOrRefuse(parameters, args) as never);
}
