// What every kind of tool call has: its context, its arguments and its outcome.
import { storageRefusal } from '@brood/service';
import {
  type AssistantEntry,
  badArguments,
  type CallWait,
  invalid,
  isRefusal,
  LIMITS,
  type Model,
  parseJsonOr,
  putMedia,
  Refused,
  refuse,
  refuseOversizedJson,
  type ToolCall,
  type ToolCallRecord,
  type ToolResult,
  toolCallKey,
} from '@brood/shared';
import type { ToolSpec } from '../model/types.ts';
import type { Step, Turn } from '../turn/turn.ts';
import type { TurnMachine } from './machine/turn-machine.ts';
import type { ToolOutput } from './tool.ts';

/** A tool of an MCP server or a queue worker. */
export interface AddedTool {
  spec: ToolSpec;
  /** Safe to call again after a crash. */
  repeatable: boolean;
  call(reply: OpenReply, call: Call): Promise<CallOutcome>;
}

/** What the operator has added. It is the same object for as long as nothing changes. */
export interface Additions {
  tools: ReadonlyMap<string, AddedTool>;
  hasProjects: boolean;
}

/** The tools that a session is offered. Nothing else can be called. */
export interface Toolbox {
  names: ReadonlySet<string>;
  specs: readonly ToolSpec[];
  tokens: number;
  additions: Additions;
}

export interface TurnTools {
  toolbox: Toolbox;
  machine: TurnMachine;
  /** The models that may call them: the run's own, then its fallbacks. */
  models: Model[];
}

/** A model reply whose calls are being answered. */
export interface OpenReply extends TurnTools {
  turn: Turn;
  entry: AssistantEntry & { at: number };
  /** Its place in the session's history. */
  position: number;
}

/** A call, with its place among the reply's calls. */
export type Call = ToolCall & { index: number };

/** Results, and what to commit with them; or what a call is waiting for. */
export type CallOutcome =
  { results: ToolResult[]; steps?: Step[]; needsMail?: boolean } | { wait: CallWait; steps?: Step[] };

export const jsonResult = ({ index, name }: Call, value: object): ToolResult => ({
  call: index,
  name,
  text: JSON.stringify(value),
  ...(isRefusal(value) && { isError: true }),
});

export const errorResult = ({ index, name }: Call, text: string): ToolResult => ({
  call: index,
  name,
  text,
  isError: true,
});

export const stashName = (position: number, index: number): string => `arguments ${position} ${index}`;

export function argumentsOf({ arguments: text }: ToolCall): unknown {
  if (text.length > LIMITS.requestBytes)
    refuse(invalid('too_large', `The arguments are over ${LIMITS.requestBytes} bytes.`));
  refuseOversizedJson(text, 'The call');
  const args = text.trim() === '' ? {} : parseJsonOr(text, undefined);
  return args === undefined
    ? refuse(badArguments('The arguments are not valid JSON. If they were cut off, send less at once.'))
    : args;
}

/** Makes `act` the result of `call` if it refuses. */
export async function orRefusal(call: Call, act: () => Promise<CallOutcome>): Promise<CallOutcome> {
  try {
    return await act();
  } catch (error) {
    if (error instanceof Refused) return { results: [jsonResult(call, error.refusal)] };
    throw error;
  }
}

export const keyOf = ({ position }: OpenReply, { index }: Call): string => toolCallKey(position, index);

export const recordOf = (reply: OpenReply, call: Call): ToolCallRecord | undefined =>
  reply.turn.run.progress.calls?.[keyOf(reply, call)];

/** Stores the output's images and PDFs, so that the result can refer to them. */
export async function outputResult(turn: Turn, { index, name }: Call, output: ToolOutput): Promise<ToolResult> {
  const { text, files = [] } = typeof output === 'string' ? { text: output } : output;
  if (files.length === 0) return { call: index, name, text };
  const full = await storageRefusal(turn.store, turn.actor.authority.principal, turn.session.principalId);
  if (full) return { call: index, name, text: `${text}\n[Its images and PDFs are left out. ${full.error}]` };
  await turn.store.reviseSession(turn.session.key, turn.claim, (change, session) => putMedia(change, session, files));
  return { call: index, name, text, media: files.map(({ media }) => media) };
}
