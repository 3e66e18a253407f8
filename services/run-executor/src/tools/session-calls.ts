// Calls of the session tools, which admission answers.
import {
  isRefusal,
  markReplied,
  NOT_KEPT,
  Refused,
  refuse,
  setToolCallRecords,
  type ToolCommand,
  type ToolResult,
  takeMail,
  treeIdOf,
} from '@brood/shared';
import type { Step, Turn } from '../turn/turn.ts';
import { argumentsOf, type Call, type CallOutcome, jsonResult, keyOf, type OpenReply, stashName } from './call.ts';

/** Delivers a result that a call's own result carries, so that it does not come again as mail. */
const takeCarried =
  (turn: Turn, childId: string): Step =>
  (change, _, run) => {
    const { inbox } = turn.mailbox;
    const mail = inbox.find((one) => one.kind === 'result' && one.runId === childId);
    const child = turn.mentionedRuns.get(childId);
    if (mail && child) takeMail(change, run, inbox, new Set([mail]), [child]);
  };

const positionOf = ({ turn, position }: OpenReply) => ({
  runId: turn.run.id,
  sessionKey: turn.session.key,
  reply: position,
});

/** Asks admission for these spawns together. Asking again after a crash gets the same receipts. */
export async function spawn(reply: OpenReply, calls: Call[]): Promise<CallOutcome> {
  const { turn, position } = reply;
  const { store } = turn;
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
  const { turn, entry } = reply;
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
  const answer = await turn.store.admission.ask(command, { signal: turn.signal });
  if (name === 'sessions_send') turn.mailboxIsStale = true;
  if (isRefusal(answer)) return refuse(answer);
  if ('wait' in answer) {
    const keys = [keyOf(reply, call)];
    return {
      ...answer,
      steps: [(change, _, run) => setToolCallRecords(change, run, keys, { status: 'waiting', for: 'runs' })],
    };
  }
  const steps = answer.carries ? [takeCarried(turn, answer.carries)] : [];
  if (name === 'message') steps.push((change, _, run) => markReplied(change, run));
  return { results: [jsonResult(call, answer.result)], steps, needsMail: answer.carries !== undefined };
}
