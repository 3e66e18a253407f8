// Replies that are neither an answer nor a usable call. The model is told why, and asked again a few times.
import { abridge, hasOutstandingResults, SILENT_REPLY, toolCallsOf, updateTurn } from '@brood/shared';
import type { Answer } from '../model-calls/request-reply.ts';
import { RunFailure } from '../turn/early-exits.ts';
import { isCallInText } from '../turn/reply-text.ts';
import type { Turn } from '../turn/turn.ts';

/** In a row. A model that is not corrected by then will not be by more. */
const MAX_CORRECTIONS = 3;
const QUOTED_ERROR_CHARS = 1000;

export interface Fault {
  /** What the run fails with, if the model keeps at it. */
  code: 'no_answer' | 'output_limit' | 'malformed_tool_call';
  error: string;
  /** What the model is told. */
  notice?: string;
  /** The answer so far, which the next reply goes on from. */
  unfinished?: string;
}

const quoted = (error: string): string => JSON.stringify(abridge(error, QUOTED_ERROR_CHARS));

export const CUT_OFF_CALL =
  'This call was not made: your reply reached its output limit before the call was complete. Send less at once, such as a long file in several parts.';

export const atOutputLimit = ({ maxOutputTokens }: Answer): Fault => ({
  code: 'output_limit',
  error: `It kept reaching the output limit of ${maxOutputTokens} tokens. Raise the model's maxTokens, lower its thinking, or ask for less.`,
});

/** Even valid arguments may be half of what was meant, since some servers close what was left open. */
export const cutOffCallOf = ({ truncated, parts }: Answer) =>
  truncated && parts.findLast((part) => part.type === 'tool-call' || part.text.trim())?.type === 'tool-call'
    ? toolCallsOf(parts).at(-1)
    : undefined;

/** Its answer is still to come, has been given another way, or would reach nobody. */
function mayStaySilent({ run, running, mailbox }: Turn, tools: ReadonlySet<string>): boolean {
  const { structured, answer } = run.progress;
  if (running?.turn.private && run.spec.kind === 'root') return true;
  const hasSubmitted = structured !== undefined && ('value' in structured || Boolean(answer));
  return (
    hasOutstandingResults(run, mailbox) || hasSubmitted || (tools.has('message') && running?.turn.replied === true)
  );
}

/** What is wrong with a reply that made no call, if anything. It said `text`, which makes the answer `whole`. */
export function faultOf(
  turn: Turn,
  tools: ReadonlySet<string>,
  answer: Answer,
  { text, whole }: { text: string; whole: string },
): Fault | undefined {
  const { malformedCall, truncated } = answer;
  if (malformedCall !== undefined) {
    const error = `The provider kept being unable to read its tool calls: ${quoted(malformedCall)}`;
    const notice = `No tool was run, because the provider could not read your call: ${quoted(malformedCall)}. Call again, with a tool's exact name and valid JSON arguments.`;
    return { code: 'malformed_tool_call', error, notice };
  }
  if (isCallInText(whole.trim(), tools)) {
    const advice =
      tools.size > 0
        ? 'Call the tool through the tool-calling interface or, if you have what you need, answer without the markup.'
        : 'You have no tools.';
    return {
      code: 'malformed_tool_call',
      error: 'It kept writing tool calls as text. Check that its server parses the tool calls of this model.',
      notice: `Your reply has a tool's call or output written as text, so nothing was run. ${advice}${truncated ? ' Send less at once, since you also reached the output limit.' : ''} If you meant to quote it, answer again with a sentence that says so and the quotation in a code block.`,
    };
  }
  const unfinished = whole.trim() ? whole : undefined;
  if (truncated) {
    const notice = unfinished
      ? 'Your reply was cut off at the output limit. Go on from exactly where it stopped, and repeat nothing. If you call a tool first, give the whole answer afterwards.'
      : 'You reached the output limit before you answered. Think less, and answer or call a tool now.';
    return { ...atOutputLimit(answer), notice, unfinished };
  }
  if (text.trim() || (!unfinished && mayStaySilent(turn, tools))) return undefined;
  const silence = turn.session.conversation ? ` To say nothing, answer ${SILENT_REPLY}.` : '';
  return {
    code: 'no_answer',
    error: 'Its replies kept being empty.',
    notice: `Your reply was empty. Go on with the work, or give your answer as text.${silence}`,
    unfinished,
  };
}

export function tell(turn: Turn, text: string): void {
  turn.append({ role: 'user', kind: 'notice', text });
}

/** Tells the model what was wrong, or fails the run if that has been tried often enough. */
export function correct(turn: Turn, { code, error, notice, unfinished }: Fault): void {
  const count = (turn.running?.turn.faults?.count ?? 0) + 1;
  if (count > MAX_CORRECTIONS) throw new RunFailure(code, error);
  turn.apply((change, _, run) => updateTurn(change, run, { faults: { count, unfinished } }));
  if (notice) tell(turn, notice);
}
