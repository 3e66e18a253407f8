import {
  badArguments,
  forbidden,
  invalid,
  messageOf,
  openToolJobs,
  type QueueTool,
  refuse,
  startToolJob,
  takeMail,
  toolJobId,
} from '@brood/shared';
import type { Step } from '../turn/turn.ts';
import { argumentsOf, type Call, type CallOutcome, jsonResult, keyOf, type OpenReply } from './call.ts';
import { problemWith } from './structured-output.ts';

/** The run's record lists them, and is rewritten at every step. */
const MAX_JOBS_IN_FLIGHT = 256;
/** The announcer times a call out. This is only for when its message is lost. */
const LATE_MS = 60_000;

const waitUntil = (deadline: number) => ({ runIds: [], count: 1, deadline: deadline + LATE_MS });

/** Takes the answer to a call that has been put on its queue, or goes on waiting for it. */
export function takeJobAnswer(reply: OpenReply, call: Call, deadline: number): CallOutcome {
  const { turn } = reply;
  const id = toolJobId(turn.run.id, keyOf(reply, call));
  const answerIn = () => turn.mailbox.inbox.find((mail) => mail.kind === 'tool' && mail.callId === id);
  const answer = answerIn();
  if (answer?.kind !== 'tool') return { wait: waitUntil(Math.max(deadline, turn.store.now())) };
  return {
    results: [{ call: call.index, name: call.name, text: answer.text, ...(answer.isError && { isError: true }) }],
    steps: [(change, _, run) => takeMail(change, run, turn.mailbox.inbox, new Set([answerIn() ?? answer]), [])],
  };
}

export async function callQueueTool(reply: OpenReply, call: Call, tool: QueueTool): Promise<CallOutcome> {
  const { run, session } = reply.turn;
  const key = keyOf(reply, call);
  const id = toolJobId(run.id, key);
  const deadline = reply.turn.store.now() + tool.timeoutSeconds * 1000;
  if (openToolJobs(run).length >= MAX_JOBS_IN_FLIGHT)
    refuse(forbidden('queue_full', `This run has ${MAX_JOBS_IN_FLIGHT} calls in flight.`));
  const args = argumentsOf(call);
  const problem = await problemWith(tool.parameters, args).catch((error) =>
    refuse(invalid('invalid_tool', `queueTools.${call.name}.parameters is not a usable schema: ${messageOf(error)}`)),
  );
  if (problem) refuse(badArguments(problem.replace(/^result/, 'arguments')));
  const { queue, detached } = tool;
  const job = {
    id,
    tool: call.name,
    queue,
    args,
    runId: run.id,
    sessionKey: session.key,
    principalId: run.spec.authority.principal.id,
    deadline,
    detached,
  };
  const steps: Step[] = [(change, session, run) => startToolJob(change, session, run, key, job)];
  const started = {
    status: 'started',
    callId: id,
    note: 'Its result comes as a later turn. Do not call again or wait: end your turn.',
  };
  return detached ? { results: [jsonResult(call, started)], steps } : { wait: waitUntil(deadline), steps };
}
