// Notices a model that repeats a failing call, or a short cycle of steps with one in it, and gets nothing new.
import { hash } from 'node:crypto';
import { abridge, type ToolCall, type ToolResult, toolCallsOf, updateTurn } from '@brood/shared';
import { RunFailure } from '../turn/early-exits.ts';
import type { Turn } from '../turn/turn.ts';
import { tell } from './reply-faults.ts';

/** The longest cycle that is seen, in steps. */
const REMEMBERED_STEPS = 8;
/** Counts of steps in a row that repeat a remembered one. */
const NUDGE_AT = [4, 12];
const FAIL_AT = 24;
const QUOTED_RESULT_CHARS = 300;

const FAILED_COMMAND = /\[exit code [1-9]\d*\]$/;
const NOTHING_TO_WAIT_FOR = '{"status":"nothing_pending"';
const SLEEPS = /\bsleep\s+[\d$.]/;

interface AnsweredCall {
  call: ToolCall;
  result: ToolResult;
}

const hasFailed = ({ result: { name, text, isError } }: AnsweredCall): boolean =>
  isError === true ||
  (name === 'exec' && FAILED_COMMAND.test(text.slice(-20))) ||
  (name === 'sessions_yield' && text.startsWith(NOTHING_TO_WAIT_FOR));

/** Polling waits between its tries, and may get the same failure for a long time. */
function waits({ call, result: { name, text, isError } }: AnsweredCall): boolean {
  if (isError) return false;
  if (name === 'exec') return SLEEPS.test(call.arguments.replaceAll('\\n', ' '));
  if (name === 'process') return text.endsWith('[running]');
  return name === 'agents_wait' || (name === 'subagents' && call.arguments.includes('"wait"'));
}

/** An error's text is left out, since it can hold an id or a time. Any other new text is progress. */
const fingerprintOf = (step: AnsweredCall[]): string =>
  hash(
    'sha256',
    JSON.stringify(
      step.map(({ call, result }) => [call.name, call.arguments.replace(/\s/g, ''), result.isError ?? result.text]),
    ),
    'base64url',
  ).slice(0, 11);

/** The run's last reply and its calls, if only their results have followed it. */
function lastStep({ context, run, session }: Turn): { position: number; step: AnsweredCall[] } {
  const place = context.findLastIndex(({ role }) => role !== 'tool');
  const reply = context[place];
  const calls = reply?.role === 'assistant' && reply.runId === run.id ? toolCallsOf(reply.parts) : [];
  const results = context.slice(place + 1).flatMap((entry) => (entry.role === 'tool' ? entry.results : []));
  const step = results
    .sort((a, b) => a.call - b.call)
    .flatMap((result) => {
      const call = calls[result.call];
      return call ? { call, result } : [];
    });
  return { position: session.contextFrom + place, step };
}

/** Takes in the last step, once. It writes nothing while no call fails. */
export function checkForRepeats(turn: Turn): void {
  const { position, step } = lastStep(turn);
  const before = turn.running?.turn.repeats;
  const failure = step.find(hasFailed);
  if (step.length === 0 || (!before && !failure) || before?.position === position) return;
  const sinceFailure = failure ? 0 : (before?.sinceFailure ?? 0) + 1;
  if (sinceFailure >= REMEMBERED_STEPS || step.some(waits)) {
    if (before) turn.apply((change, _, run) => updateTurn(change, run, { repeats: undefined }));
    return;
  }

  const fingerprint = fingerprintOf(step);
  const count = before?.recent.includes(fingerprint) ? before.count + 1 : 0;
  if (failure && count >= FAIL_AT) {
    const { name, text } = failure.result;
    const error = JSON.stringify(abridge(text, QUOTED_RESULT_CHARS));
    throw new RunFailure('repeated_failure', `It kept repeating a call of ${abridge(name, 64)} that failed: ${error}`);
  }
  const recent = [...(before?.recent ?? []), fingerprint].slice(-REMEMBERED_STEPS);
  turn.apply((change, _, run) => updateTurn(change, run, { repeats: { position, recent, count, sinceFailure } }));
  // The repeats must take in a failure.
  if (NUDGE_AT.includes(count) && sinceFailure < count) {
    tell(
      turn,
      'You keep repeating a call that fails in the same way. Read its error and try something else, or say what stops you. If you are waiting for something, sleep between tries. If you go on repeating it, the run will fail.',
    );
  }
}
