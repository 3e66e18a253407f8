// The tool calls of one model reply, and how each is made.

import {
  type AssistantEntry,
  badArguments,
  type CallWait,
  exactArgumentsOrRefuse,
  invalid,
  isRefusal,
  isSessionTool,
  LIMITS,
  markReplied,
  messageOf,
  NOT_KEPT,
  noteToolCalls,
  parseJsonOr,
  READ_TRANSCRIPT,
  Refused,
  refuse,
  refuseOvergrownJson,
  removedBy,
  type ToolCall,
  type ToolCallRecord,
  type ToolCommand,
  type ToolResult,
  takeMail,
  toolCallKey,
  toolNotAllowed,
  treeIdOf,
} from '@brood/shared';
import type { Equipment } from '../turn/equipment.ts';
import { RunFailure } from '../turn/failure.ts';
import type { Step, Turn } from '../turn/turn.ts';
import { readTranscript } from './read-transcript.ts';
import { STRUCTURED_OUTPUT, submitOutput } from './structured-output.ts';
import { CALL_TOOL, FIND_TOOLS, findTools, isOverLimit, refuseBadWrapper } from './tool-limit.ts';
import { MACHINE_TOOLS } from './toolbox.ts';

/** A model reply whose calls are being answered. */
export interface OpenReply {
  turn: Turn;
  equipment: Equipment;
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
  refuseOvergrownJson(text, 'The call');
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

/** Delivers a result that a call's own result carries, so that it does not come again as mail. */
const takeCarried =
  (turn: Turn, childId: string): Step =>
  (change, _, run) => {
    const { inbox } = turn.mailbox;
    const mail = inbox.find((one) => one.kind === 'result' && one.runId === childId);
    const child = turn.subjects.get(childId);
    if (mail && child) takeMail(change, run, inbox, new Set([mail]), [child]);
  };

const positionOf = ({ turn, position }: OpenReply) => ({
  runId: turn.run.id,
  sessionKey: turn.session.key,
  reply: position,
});

/** Asks admission for these spawns together. Asking again after a crash gets the same receipts. */
export async function spawn(reply: OpenReply, calls: Call[]): Promise<CallOutcome> {
  const { turn, equipment, position } = reply;
  const { store } = equipment.executor;
  const results: ToolResult[] = [];
  const asked: { call: Call; args: unknown }[] = [];
  for (const call of calls) {
    const whole =
      call.arguments.includes(NOT_KEPT) &&
      (await store.records.stashed<string>(turn.run.id, stashName(position, call.index)));
    try {
      asked.push({ call, args: argumentsOf({ ...call, arguments: whole || call.arguments }) });
    } catch (error) {
      if (!(error instanceof Refused)) throw error;
      results.push(jsonResult(call, error.refusal));
    }
  }
  if (asked.length === 0) return { results };
  const spawns = asked.map(({ call, args }) => ({ call: call.index, args }));
  const command = { from: 'spawns', ...positionOf(reply), treeId: treeIdOf(turn.run), spawns } as const;
  const answer = await store.admission.ask(command, { signal: turn.signal });
  const replies = isRefusal(answer) ? asked.map(() => ({ result: answer })) : answer;
  for (const [place, { call }] of asked.entries()) results.push(jsonResult(call, replies[place]?.result ?? {}));
  turn.mailboxIsStale = true;
  return { results };
}

export async function callSessionTool(reply: OpenReply, call: Call, name: ToolCommand['name']): Promise<CallOutcome> {
  const { turn, equipment, entry } = reply;
  const interrupted = turn.mailbox.inbox.some(({ kind }) => kind !== 'result' && kind !== 'tool');
  const command = {
    from: 'tool',
    ...positionOf(reply),
    call: call.index,
    name,
    args: argumentsOf(call),
    since: entry.at,
    interrupted,
  } as const;
  const answer = await equipment.executor.store.admission.ask(command, { signal: turn.signal });
  if (name === 'sessions_send') turn.mailboxIsStale = true;
  if (isRefusal(answer)) return refuse(answer);
  if ('wait' in answer) {
    const keys = [keyOf(reply, call)];
    return {
      ...answer,
      steps: [(change, _, run) => noteToolCalls(change, run, keys, { status: 'waiting', for: 'runs' })],
    };
  }
  const steps = answer.carries ? [takeCarried(turn, answer.carries)] : [];
  if (name === 'message') steps.push((change, _, run) => markReplied(change, run));
  return { results: [jsonResult(call, answer.result)], steps, needsMail: answer.carries !== undefined };
}

/** Makes any call but a spawn or a yield. Policy is enforced here, as a call starts, whatever the model was shown. */
export function makeCall(reply: OpenReply, call: Call): Promise<CallOutcome> {
  const { turn, equipment } = reply;
  const { name, index } = call;
  return orRefusal(call, async () => {
    const tool = MACHINE_TOOLS.get(name);
    const added = equipment.toolbox.additions.tools.get(name);
    if (isSessionTool(name) && recordOf(reply, call)) return callSessionTool(reply, call, name as ToolCommand['name']);
    if (!equipment.toolbox.names.has(name)) {
      if (equipment.models.some((model) => isOverLimit(equipment.toolbox, model))) {
        if (name === CALL_TOOL) refuseBadWrapper();
        if (name === FIND_TOOLS)
          return { results: [jsonResult(call, findTools(equipment.toolbox, argumentsOf(call)))] };
      }
      const layer = (tool || added || isSessionTool(name)) && removedBy(turn.actor, name);
      const offered = [...equipment.toolbox.names].join(', ') || 'none';
      refuse(
        layer ? toolNotAllowed(name, layer) : invalid('unknown_tool', `There is no such tool. Yours are: ${offered}.`),
      );
    }
    if (name === STRUCTURED_OUTPUT) {
      const { result, step } = await submitOutput(turn.run, call.arguments);
      return { results: [jsonResult(call, result)], steps: step && [step] };
    }
    if (name === READ_TRANSCRIPT)
      return { results: [{ call: index, name, text: await readTranscript(reply, argumentsOf(call)) }] };
    if (added) return added.call(reply, call);
    if (!tool) return callSessionTool(reply, call, name as ToolCommand['name']);
    const args = exactArgumentsOrRefuse(tool.parameters, argumentsOf(call));
    try {
      const text = await tool.run(args, { machine: equipment.machine.get(), signal: turn.signal });
      return { results: [{ call: index, name, text }], steps: [equipment.machine.record()] };
    } catch (error) {
      turn.signal.throwIfAborted();
      // Nothing that a model could do would bring a placed machine back.
      if ((error as Error).name === 'MachineLost')
        throw new RunFailure('machine_lost', `Its machine was lost. ${messageOf(error)}`);
      return { results: [errorResult(call, messageOf(error))] };
    }
  });
}
