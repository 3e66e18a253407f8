// What the other services ask of spawn-admission.

import type { SessionToolName } from '../config/tool-names.ts';
import type { Principal } from '../records/authority.ts';
import type { CallWait } from '../records/tool-call.ts';
import type { Refusal } from '../refusal.ts';

/** A request from outside, whose `body` has not been validated yet. */
export type Action =
  | { type: 'spawn'; body: unknown }
  | { type: 'createSession'; body: unknown }
  | { type: 'updateSession'; sessionKey: string; body: unknown }
  | { type: 'resetSession'; sessionKey: string }
  | { type: 'deleteSession'; sessionKey: string; options?: unknown; body?: unknown }
  | { type: 'send'; sessionKey: string; body: unknown }
  | { type: 'withdraw'; sessionKey: string; messageId: string; body?: unknown }
  | { type: 'channelMessage'; channel: string; body: unknown }
  | { type: 'cancel'; runId: string; body?: unknown }
  | { type: 'deleteRun'; runId: string; options?: unknown; body?: unknown }
  | { type: 'deletePrincipalData'; name: string; options?: unknown }
  | { type: 'readErasure'; erasureId: string }
  | { type: 'retry'; runId: string; body: unknown }
  | { type: 'decide'; approvalId: string; body: unknown }
  | { type: 'createSchedule'; body: unknown }
  | { type: 'updateSchedule'; scheduleId: string; body: unknown }
  | { type: 'deleteSchedule'; scheduleId: string; body?: unknown }
  | { type: 'addProject'; body: unknown }
  | { type: 'removeProject'; id: string }
  | { type: 'orderWorktree'; sessionKey: string; order: 'remove' | 'restore' }
  | { type: 'pushWorktree'; sessionKey: string }
  /** Finds or makes the session that represents an MCP client, in a folder if it names one. */
  | { type: 'openClientSession'; project?: string }
  /** A job that could not be read as any of these. Its refusal is recorded like any other. */
  | { type: 'malformed'; refusal: Refusal }
  /** `since` is when the call was first made, from which its timeout counts. */
  | { type: 'callTool'; name: string; body: unknown; since: number; attended?: true };

/** An MCP client's session, the tools that it has, and the parameters of each that it cannot use. */
export interface ClientSession {
  sessionKey: string;
  tools: string[];
  hidden: Partial<Record<SessionToolName, string[]>>;
}

export interface OutsideCommand {
  from: 'outside';
  principal: Principal;
  action: Action;
  /** The caller's own key, or else one that only makes our own retries safe. */
  idempotency: { key: string; chosen: boolean; keepMs?: number };
  /** The queue job's own, for a body that states none. It is left out of the request's fingerprint. */
  priority?: number;
  /** A queue job's `deliverTo`, `metadata` and `principal`, not validated yet, and its id. A refusal is delivered by them. */
  refusalTo?: { request: unknown; jobId?: string };
}

/** A tool call in a model's reply. `reply` is that reply's position in the session's history. */
export interface CallPosition {
  runId: string;
  sessionKey: string;
  reply: number;
}

export interface SpawnCommand extends CallPosition {
  from: 'spawns';
  treeId: string;
  spawns: { call: number; args: unknown }[];
}

export interface ToolCommand extends CallPosition {
  from: 'tool';
  call: number;
  name: Exclude<SessionToolName, 'sessions_spawn'>;
  args: unknown;
  since: number;
  /** A message is waiting for the run, so a call that would wait returns now. */
  interrupted: boolean;
}

export type Command = OutsideCommand | SpawnCommand | ToolCommand;

export interface ToolResultReply {
  result: object;
  /** A run whose result the call's own result carries, so that it is not delivered again. */
  carries?: string;
}

/** A session tool has its result, or must be asked again once the wait is over. */
export type ToolReply = ToolResultReply | { wait: CallWait };

export type ReplyTo<C extends Command> = C extends SpawnCommand
  ? ToolResultReply[] | Refusal
  : C extends ToolCommand
    ? ToolReply | Refusal
    : object;
