// Answers the calls of the turn's last model reply: side by side where that is safe, and none a second time that could do harm.
import { setImmediate as nextTick } from 'node:timers/promises';
import {
  type AssistantEntry,
  append,
  type CallWait,
  type Entry,
  finishStep,
  isSessionTool,
  type Mail,
  own,
  setToolCallRecords,
  type ToolCallRecord,
  toolCallKey,
  toolCallsOf,
  unansweredReply,
  waitForCalls,
} from '@brood/shared';
import type { Turn } from '../turn/turn.ts';
import { approvalOf, decidedResult, holdCalls, mayHoldCalls } from './approvals/hold-calls.ts';
import { type Call, type CallOutcome, errorResult, keyOf, type OpenReply, recordOf, type TurnTools } from './call.ts';
import { makeCall } from './dispatch.ts';
import { takeJobAnswer } from './queue-tools.ts';
import { spawn } from './session-calls.ts';
import { decideYield } from './sessions-yield.ts';
import { STRUCTURED_OUTPUT } from './structured-output.ts';
import { unwrapped } from './tool-limit.ts';
import { MACHINE_TOOLS } from './toolbox.ts';

/** Each holds a file or a process open. */
const CALLS_AT_ONCE = 32;
/** Keeps one admission, and so one commit, to a few milliseconds. */
const SPAWNS_AT_ONCE = 200;
/** How soon a turn that must wait in place notices a message. */
const MAIL_POLL_MS = 500;

const OUTCOME_UNKNOWN =
  'This call was interrupted, and its outcome is unknown: it may or may not have taken effect. Check before you repeat it.';

const effectsOf = ({ name }: Call) => MACHINE_TOOLS.get(name)?.effects ?? 'none';

/** Whether the call is recorded as started before it is made. One that changes nothing can simply be made again. */
function mayHaveEffect(call: Call, reply: OpenReply): boolean {
  const { toolbox, turn } = reply;
  if (!toolbox.names.has(call.name)) return false;
  const outcome = approvalOf(reply, call)?.outcome;
  // What a person has allowed once is made once. A queue tool's call is made by the commit that records it.
  if (outcome) return outcome.status === 'allowed' && !own(turn.executor.config.queueTools, call.name);
  const added = toolbox.additions.tools.get(call.name);
  return added ? !added.repeatable : isSessionTool(call.name) || effectsOf(call) !== 'none';
}

const onlyRead = (calls: Call[]): boolean => calls.every(({ name }) => MACHINE_TOOLS.get(name)?.effects === 'none');
const runsAlone = (call: Call): boolean => effectsOf(call) === 'files' || call.name === STRUCTURED_OUTPUT;

/** The calls of a group are made side by side, and the groups one after another. */
function inGroups(calls: Call[]): Call[][] {
  const groups: Call[][] = [];
  let room = { spawns: 0, others: 0 };
  for (const call of calls) {
    const kind = call.name === 'sessions_spawn' ? 'spawns' : 'others';
    if (room[kind] === 0 || runsAlone(call)) {
      groups.push([]);
      room = runsAlone(call) ? { spawns: 0, others: 0, [kind]: 1 } : { spawns: SPAWNS_AT_ONCE, others: CALLS_AT_ONCE };
    }
    groups.at(-1)?.push(call);
    room[kind]--;
  }
  return groups;
}

/** Applies finished calls to the turn, and returns what the others are waiting for. */
async function record({ turn, position }: OpenReply, outcomes: CallOutcome[]): Promise<CallWait[]> {
  const finished = outcomes.filter((outcome) => 'results' in outcome);
  if (finished.some(({ needsMail }) => needsMail)) await turn.loadMail();
  const results = finished.flatMap((outcome) => outcome.results);
  if (results.length > 0) {
    turn.apply((change, session, run) => {
      append(change, session, run, { role: 'tool', results });
      const keys = results.map(({ call }) => toolCallKey(position, call));
      setToolCallRecords(change, run, keys, undefined);
      finishStep(change, run);
    });
  }
  for (const step of outcomes.flatMap(({ steps = [] }) => steps)) turn.apply(step);
  return outcomes.flatMap((outcome) => ('wait' in outcome ? outcome.wait : []));
}

/** Reports the calls that get a result, for metrics and traces. */
async function timed({ turn, toolbox }: OpenReply, act: () => Promise<CallOutcome>): Promise<CallOutcome> {
  const startedAt = performance.now();
  const outcome = await act();
  const durationMs = performance.now() - startedAt;
  for (const { name, isError = false } of 'results' in outcome ? outcome.results : []) {
    const tool = toolbox.names.has(name) ? name : 'unknown';
    turn.executor.calls.toolCall({ run: turn.run, tool, durationMs, isError });
  }
  return outcome;
}

/** Makes a call, or goes on with it from where its record says that it was. */
async function answer(reply: OpenReply, call: Call, before: ToolCallRecord | undefined): Promise<CallOutcome> {
  if (before?.status === 'waiting' && before.for === 'job') return takeJobAnswer(reply, call, before.deadline);
  // Admission makes a session tool's call once, however often it is asked.
  if (before && !isSessionTool(call.name)) return { results: [errorResult(call, OUTCOME_UNKNOWN)] };
  const decided = decidedResult(reply, call);
  return decided ? { results: [decided] } : makeCall(reply, call);
}

/** Commits each result while others are still running. The last ones are left for the next commit to carry. */
async function runGroup(reply: OpenReply, calls: Call[]): Promise<CallWait[]> {
  const { turn } = reply;
  const before = new Map(calls.map((call) => [call, recordOf(reply, call)]));
  const starting = calls
    .filter((call) => !before.get(call) && mayHaveEffect(call, reply))
    .map((call) => keyOf(reply, call));
  if (starting.length > 0)
    turn.apply((change, _, run) => setToolCallRecords(change, run, starting, { status: 'started' }));
  if (starting.length > 0 || !onlyRead(calls)) await turn.flush();
  turn.signal.throwIfAborted();

  const spawns = calls.filter((call) => call.name === 'sessions_spawn' && recordOf(reply, call));
  const started = calls
    .filter((call) => !spawns.includes(call))
    .map((call) => timed(reply, () => answer(reply, call, before.get(call))));
  if (spawns.length > 0) started.push(timed(reply, () => spawn(reply, spawns)));

  const finished: CallOutcome[] = [];
  const running = new Set<Promise<void>>();
  for (const call of started) {
    const watched: Promise<void> = call.then((outcome) => {
      finished.push(outcome);
      running.delete(watched);
    });
    running.add(watched);
    // The first failure ends the turn; the others must not go unhandled.
    watched.catch(() => {});
  }
  // Reads that are done at once share a commit with the reply that asked for them.
  if (onlyRead(calls) && !(await Promise.race([Promise.all(running), nextTick()]))) await turn.flush();
  const waits: CallWait[] = [];
  while (running.size + finished.length > 0) {
    if (finished.length === 0) await Promise.race(running);
    turn.signal.throwIfAborted();
    waits.push(...(await record(reply, finished.splice(0))));
    if (running.size > 0) await turn.flush();
  }
  return waits;
}

/** Waiting is free, unless the turn has processes, which cannot move to another executor. */
async function wait({ turn }: OpenReply, waits: CallWait[], seen: Mail[]): Promise<void> {
  if (!turn.hasLiveProcesses)
    return turn.apply((change, session, run) => waitForCalls(change, session, run, waits, seen));
  const { store } = turn;
  await turn.flush();
  const inPlace = ({ runIds, count, deadline }: CallWait) =>
    store.awaitRuns(runIds, count, Math.min(deadline - store.now(), MAIL_POLL_MS), turn.signal);
  await Promise.race(waits.map(inPlace));
  await turn.loadMail();
}

/** Answers the calls that have no result yet, unless one of them ends the turn. */
export async function runToolCalls(turn: Turn, tools: TurnTools): Promise<void> {
  const open = unansweredReply(turn.context);
  const entry = open && (turn.context[open.index] as Entry & AssistantEntry);
  if (entry?.runId !== turn.run.id || !open) return;
  const reply = { ...tools, turn, entry, position: turn.session.contextFrom + open.index };
  const resultsSoFar = () =>
    turn.context.slice(open.index + 1).flatMap((later) => (later.role === 'tool' ? later.results : []));
  const calls = toolCallsOf(entry.parts).map((call, index) => ({ ...unwrapped(call), index }));
  const isYield = ({ name }: Call) => name === 'sessions_yield' && tools.toolbox.names.has(name);
  const { answered } = open;
  const mayHold = mayHoldCalls(turn);
  const unanswered = calls.filter(({ index }) => !answered.has(index));
  if (mayHold && !(await holdCalls(reply, unanswered))) return;

  // Groups are made of all the calls, answered or not, so that spawns are asked for again in the same batches.
  for (const group of inGroups(calls.filter((call) => !isYield(call)))) {
    let left = group.filter(({ index }) => !answered.has(index));
    // Checked again, since the calls before these may have changed where a path leads.
    if (mayHold && left[0] !== unanswered[0] && !(await holdCalls(reply, left))) return;
    while (left.length > 0) {
      const seen = turn.mailbox.inbox;
      const waits = await runGroup(reply, left);
      if (waits.length === 0) break;
      await wait(reply, waits, seen);
      if (!turn.running) return;
      const done = new Set(resultsSoFar().map(({ call }) => call));
      left = left.filter(({ index }) => !done.has(index));
    }
  }

  const [first, ...repeats] = calls.filter((call) => isYield(call) && !answered.has(call.index));
  if (!first) return;
  const outcome = await timed(reply, () => decideYield(reply, first, resultsSoFar()));
  const [result] = 'results' in outcome ? outcome.results : [];
  await record(reply, [outcome, { results: result ? repeats.map(({ index }) => ({ ...result, call: index })) : [] }]);
}
