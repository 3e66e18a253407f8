// A model's reply becomes a step.
import {
  append,
  concludeTurn,
  finishStep,
  forgive,
  NOT_KEPT,
  nestsTooDeep,
  noteProgress,
  parseJsonOr,
  type ReplyPart,
  SILENT_REPLY,
  spawnSchema,
  type ToolCall,
  textOf,
  toolCallsOf,
  withoutAttachmentContent,
} from '@brood/shared';
import { stashName } from '../tools/calls.ts';
import { reviewOutput } from '../tools/structured-output.ts';
import type { Answer } from './asking.ts';
import { overBudget } from './reserving.ts';
import type { Turn } from './turn.ts';

const CUT_OFF = "\n[Cut off at the model's output limit.]";

export function spokenText(parts: ReplyPart[]): string {
  const text = textOf(parts).trim();
  return text === SILENT_REPLY ? '' : text;
}

/** A spawn's arguments without the content of its attachments, if it has any. */
function redacted({ name, arguments: text }: ToolCall): string | undefined {
  const at = name === 'sessions_spawn' ? text.indexOf('"attachments') : -1;
  if (at < 0) return undefined;
  const args = parseJsonOr(text, undefined);
  if (args === undefined || nestsTooDeep(args)) return `${text.slice(0, at)}${NOT_KEPT}`;
  return JSON.stringify(withoutAttachmentContent(forgive(spawnSchema, args)));
}

/** Adds a reply to the transcript. One that calls no tool also concludes the turn. */
export async function recordReply(
  turn: Turn,
  { parts, usage, model, truncated }: Answer,
  isShortOfBudget: boolean,
): Promise<void> {
  const calls = toolCallsOf(parts);
  const withheld = new Map<ReplyPart, ToolCall>();
  for (const call of calls) {
    const text = redacted(call);
    if (text !== undefined) withheld.set(call, { ...call, arguments: text });
  }
  const text = spokenText(parts);
  const position = turn.session.contextFrom + turn.context.length;
  turn.apply((change, session, run) => {
    append(change, session, run, {
      role: 'assistant',
      model: model.ref,
      usage,
      parts: parts.map((part) => withheld.get(part) ?? part),
    });
    for (const [index, call] of calls.entries()) {
      if (withheld.has(call))
        change.add({ type: 'stash', runId: run.id, name: stashName(position, index), value: call.arguments });
    }
    if (text) noteProgress(change, run, { draft: text });
    finishStep(change, run, { modelCalls: 1 });
  });
  if (truncated && isShortOfBudget) throw overBudget('');
  if (calls.length > 0) return;

  const review = turn.run.progress.owed === 0 ? await reviewOutput(turn.run, text) : undefined;
  if (review) turn.apply(review.step);
  if (review?.again) return;
  const answer = truncated ? `${text}${CUT_OFF}`.trim() : text;
  turn.apply((change, session, run) => concludeTurn(change, session, run, turn.inbox, answer));
  // Only the commit can tell whether a message came meanwhile, in which case the turn goes on.
  await turn.flush();
}
