// A model's reply becomes a step.
import {
  coerceArguments,
  concludeTurn,
  finishStep,
  NOT_KEPT,
  nestsTooDeep,
  outstandingResults,
  parseJsonOr,
  type ReplyPart,
  spawnSchema,
  type ToolCall,
  textOf,
  toolCallsOf,
  updateProgress,
  updateTurn,
  withoutAttachmentContent,
  wouldFinish,
} from '@brood/shared';
import { overBudget } from '../model-calls/budget-reservation.ts';
import type { Answer } from '../model-calls/request-reply.ts';
import { errorResult, stashName, type TurnTools } from '../tools/call.ts';
import { reviewOutput } from '../tools/structured-output.ts';
import { continued, withoutThinking } from '../turn/reply-text.ts';
import type { Turn } from '../turn/turn.ts';
import { checkOf, runCheck } from './check.ts';
import { atOutputLimit, CUT_OFF_CALL, correct, cutOffCallOf, faultOf } from './reply-faults.ts';

/** A spawn's arguments without the content of its attachments, if it has any. */
function redacted({ name, arguments: text }: ToolCall): string | undefined {
  const at = name === 'sessions_spawn' ? text.indexOf('"attachments') : -1;
  if (at < 0) return undefined;
  const args = parseJsonOr(text, undefined);
  if (args === undefined || nestsTooDeep(args)) return `${text.slice(0, at)}${NOT_KEPT}`;
  return JSON.stringify(withoutAttachmentContent(coerceArguments(spawnSchema, args)));
}

function appendReply(turn: Turn, { parts, usage, model }: Answer, draft: string): void {
  const calls = toolCallsOf(parts);
  const withheld = new Map<ReplyPart, ToolCall>();
  for (const call of calls) {
    const text = redacted(call);
    if (text !== undefined) withheld.set(call, { ...call, arguments: text });
  }
  const position = turn.session.contextFrom + turn.context.length;
  turn.append({ role: 'assistant', model: model.ref, usage, parts: parts.map((part) => withheld.get(part) ?? part) });
  turn.apply((change, _, run) => {
    for (const [index, call] of calls.entries()) {
      if (withheld.has(call))
        change.add({ type: 'stash', runId: run.id, name: stashName(position, index), value: call.arguments });
    }
    if (draft) updateProgress(change, run, { draft });
    finishStep(change, run, { modelCalls: 1 });
  });
}

function clearFaults(turn: Turn): void {
  if (turn.running?.turn.faults) turn.apply((change, _, run) => updateTurn(change, run, { faults: undefined }));
}

function recordCalls(turn: Turn, answer: Answer, calls: ToolCall[]): void {
  const cutOff = cutOffCallOf(answer);
  if (cutOff) {
    const results = [errorResult({ ...cutOff, index: calls.length - 1 }, CUT_OFF_CALL)];
    turn.append({ role: 'tool', results });
  }
  if (cutOff && calls.length === 1) correct(turn, atOutputLimit(answer));
  else clearFaults(turn);
}

/**
 * Adds a reply to the transcript. An answer also concludes the turn, and a reply that is neither an answer nor a call
 * is corrected. `isShortOfBudget`: the budget, not the model, set its output limit.
 */
export async function recordReply(
  turn: Turn,
  tools: TurnTools,
  answer: Answer,
  isShortOfBudget: boolean,
): Promise<void> {
  const calls = toolCallsOf(answer.parts);
  const text = withoutThinking(textOf(answer.parts));
  const whole = continued(calls.length > 0 ? undefined : turn.running?.turn.faults?.unfinished, text);
  const fault = calls.length > 0 ? undefined : faultOf(turn, tools.toolbox.names, answer, { text, whole });
  const said = fault?.code === 'malformed_tool_call' ? '' : whole.trim();
  appendReply(turn, answer, said);
  if (answer.truncated && isShortOfBudget) throw overBudget(turn);
  if (calls.length > 0) return recordCalls(turn, answer, calls);
  if (fault) return correct(turn, fault);
  clearFaults(turn);

  const review = outstandingResults(turn.mailbox) === 0 ? await reviewOutput(turn.run, said) : undefined;
  if (review) turn.apply(review.step);
  if (!review?.again) await finishTurn(turn, tools, said);
}

/** Ends the turn on this answer, unless the run would be done and its check fails. */
export async function finishTurn(turn: Turn, tools: TurnTools, answer: string): Promise<void> {
  const dueCheck = () => (wouldFinish(turn.run, turn.mailbox) ? checkOf(turn) : undefined);
  const check = dueCheck();
  if (check && !(await runCheck(turn, tools, check))) return;
  let needsCheck = false;
  turn.apply((change, session, run) => {
    // The message that the turn would have gone on for may have been withdrawn meanwhile.
    needsCheck = !check && dueCheck() !== undefined;
    if (needsCheck) return;
    if (run.state.status === 'running' && run.state.turn.checking) updateTurn(change, run, { checking: undefined });
    concludeTurn(change, session, run, turn.mailbox, answer);
  });
  // Only the commit can tell whether a message came meanwhile, in which case the turn goes on.
  await turn.flush();
  if (needsCheck) await finishTurn(turn, tools, answer);
}
