// Makes room in a context that nears its window: by setting tool output aside, or else with a summary.
// The transcript keeps all of it.
import {
  append,
  contextTokens,
  cut,
  describeMedia,
  type Entry,
  entryTokens,
  estimateTokens,
  isShown,
  isSummary,
  type Model,
  mediaOf,
  mediaTokens,
  type PartialSummary,
  plainText,
  planMedia,
  prunesOutput,
  READ_TRANSCRIPT,
  type Run,
  runtimeEntries,
  withOutputPruned,
} from '@brood/shared';
import { RunFailure } from '../turn/early-exits.ts';
import type { Turn } from '../turn/turn.ts';
import { inReadingOrder, userText } from './messages.ts';
import { summarise } from './summarise.ts';

/** A share of the context window. */
const COMPACT_AT = 0.8;
/** Shares of the space: what the system prompt, the tools and the task leave below the point of compaction. */
const SET_ASIDE_DOWN_TO = 0.5;
const LAST_STEP_AT_MOST = 0.7;
const SUMMARY_AT_MOST = 0.2;
const MIN_SPACE_TOKENS = 1000;

/** A shorter output is hardly longer than its pointer, which takes about so many tokens. */
const MIN_SET_ASIDE_TOKENS = 250;
const POINTER_TOKENS = 80;
/** A turn loads its whole context, with what was set aside, so past this many windows it is summarised all the same. */
const MAX_STORED_WINDOWS = 8;
/** The summariser needs to know what the task is, but the task itself is kept. */
const TASK_END_CHARS = 2000;

const SET_ASIDE_NOTE = `\n\nTool output from that part is still there to be searched and read, with ${READ_TRANSCRIPT}.`;

const sum = (numbers: number[]): number => numbers.reduce((total, one) => total + one, 0);

const requestOf = ({ spec }: Run): string =>
  spec.task && userText({ role: 'user', kind: 'task', text: spec.task, context: spec.briefing, from: spec.from });

const isRequest = (entry: Entry): boolean =>
  entry.role === 'user' && (entry.kind === 'task' || entry.kind === 'message');

const isTaskOf = ({ spec }: Run, entry: Entry): boolean =>
  entry.role === 'user' && isRequest(entry) && entry.text === spec.task && entry.from === spec.from;

/** The size of the conversation in these entries, less the task and what a compaction writes anew. */
const tokensOf = (run: Run, entries: readonly Entry[]): number =>
  sum(entries.filter((entry) => isShown(entry) && !isSummary(entry) && !isTaskOf(run, entry)).map(entryTokens));

/** Where the end of a context begins: its last step, all that the model has not answered, and this run's requests among that. */
function endOf(run: Run, context: readonly Entry[]) {
  const unanswered = context.findLastIndex(({ role }) => role !== 'user') + 1;
  const hasResults = context[unanswered - 1]?.role === 'tool';
  const lastStep = hasResults ? context.findLastIndex(({ role }) => role === 'assistant') : unanswered;
  const first = context.findIndex((entry, place) => place >= unanswered && entry.runId === run.id && isRequest(entry));
  return { lastStep, unanswered, requests: first < 0 ? context.length : first };
}

/**
 * Sets aside the oldest outputs, if that alone makes enough room, and says whether it did. In any case it sets aside
 * the largest of the last step's, until that step can be kept.
 */
function setOutputAside(turn: Turn, { contextWindow }: Model, used: number, space: number): boolean {
  const { context, run } = turn;
  const view = withOutputPruned(context);
  const { lastStep, unanswered } = endOf(run, context);
  const outputs = view
    .flatMap((entry, place) =>
      entry.role === 'tool'
        ? entry.results.map(({ text }, index) => ({ place, index, tokens: estimateTokens(text) }))
        : [],
    )
    .filter(({ tokens }) => tokens >= MIN_SET_ASIDE_TOKENS);
  const take = (from: typeof outputs, wanted: number) => {
    let freed = 0;
    const taken: typeof outputs = [];
    for (const output of from) {
      if (freed >= wanted) break;
      taken.push(output);
      freed += output.tokens - POINTER_TOKENS;
    }
    return { taken, freed };
  };

  const latest = outputs.filter(({ place }) => place > lastStep).sort((a, b) => b.tokens - a.tokens);
  const fresh = take(latest, tokensOf(run, view.slice(lastStep, unanswered)) - space * LAST_STEP_AT_MOST);
  const kept = tokensOf(run, view.slice(lastStep)) - fresh.freed;
  const goal = Math.min(space, Math.max(space * SET_ASIDE_DOWN_TO, kept + space * SUMMARY_AT_MOST));
  const excess = used - fresh.freed - goal;
  const old = take(
    outputs.filter(({ place }) => place < lastStep),
    excess,
  );
  const isEnough = old.freed >= excess && sum(context.map(entryTokens)) <= contextWindow * MAX_STORED_WINDOWS;
  const chosen = isEnough ? [...old.taken, ...fresh.taken] : fresh.taken;
  if (chosen.length === 0) return false;
  const setsAside = chosen.map(({ place, index }): [number, number] => [context.length - place, index]);
  turn.append({ role: 'user', kind: 'runtime', text: '', setsAside });
  return isEnough;
}

/** Where the entries that stay word for word begin: as much of the end as fits, and always the unanswered requests. */
function keptFrom({ context, run }: Turn, space: number): number {
  const view = withOutputPruned(context);
  const { lastStep, unanswered, requests } = endOf(run, context);
  let tokens = tokensOf(run, view.slice(unanswered));
  if (tokens + tokensOf(run, view.slice(lastStep, unanswered)) <= space) return lastStep;
  let from = unanswered;
  for (; from < requests && tokens > space; from++) tokens -= tokensOf(run, view.slice(from, from + 1));
  return from;
}

/** An entry as the summariser reads it. */
function toLine(run: Run, entry: Entry): string {
  const { task } = run.spec;
  const ends = () =>
    task.length > 2 * TASK_END_CHARS ? `${cut(task, TASK_END_CHARS)}\n[…]\n${task.slice(-TASK_END_CHARS)}` : task;
  if (entry.role === 'tool') return entry.results.map(({ name, text }) => `tool ${name}: ${text}`).join('\n');
  if (entry.role === 'assistant') return `assistant: ${plainText(entry)}`;
  if (isTaskOf(run, entry)) return `user: ${ends()}`;
  return `user: ${userText(entry.request === requestOf(run) ? { ...entry, request: ends() } : entry)}`;
}

/** Replaces what comes before `start.keep` with a summary, if there is anything to replace. */
async function replaceWithSummary(turn: Turn, start: PartialSummary, space: number) {
  const { run } = turn;
  const view = withOutputPruned(turn.context);
  const kept = new Set(view.slice(start.keep));
  const older = inReadingOrder(view).filter((entry) => isSummary(entry) || (isShown(entry) && !kept.has(entry)));
  const holdsOtherTask = (entry: Entry) => entry.role === 'user' && entry.request && entry.request !== requestOf(run);
  if (tokensOf(run, older) === 0 && !older.some(holdsOtherTask)) return false;

  const text = older
    .flatMap((entry) => [toLine(run, entry), ...mediaOf(entry).map((one) => `[${describeMedia(one)}]`)])
    .join('\n');
  const summary = await summarise(turn, text, { start, summaryTokens: space * SUMMARY_AT_MOST });
  const hasAside = view.some(
    (entry) => prunesOutput(entry) || (isSummary(entry) && plainText(entry).includes(SET_ASIDE_NOTE)),
  );
  const taskIsKept = [...kept].some((entry) => isTaskOf(run, entry));
  turn.apply((change, session, run) => {
    append(change, session, run, {
      role: 'user',
      kind: 'summary',
      text: `A summary of the conversation so far:\n${summary}${hasAside ? SET_ASIDE_NOTE : ''}`,
      request: (!taskIsKept && requestOf(run)) || undefined,
      media: taskIsKept ? undefined : run.spec.media,
    });
    change.saveSession(session, { contextFrom: session.contextFrom + start.keep });
  });
  return true;
}

/** Some servers drop the start of a request that is too long, and answer the rest. So such a request is never sent. */
function failIfItCannotFit({ context, run }: Turn, { ref, contextWindow }: Model, floor: number): void {
  const tokens = floor + tokensOf(run, context.slice(endOf(run, context).requests).filter(isRequest));
  if (tokens < contextWindow) return;
  throw new RunFailure(
    'context_overflow',
    `What it was asked takes about ${tokens} tokens with its system prompt and tools, and the contextWindow of ${ref} is ${contextWindow}. Shorten it, give the long part as a file, or use a model with a larger window.`,
  );
}

/**
 * Compacts the context if it is nearly full, and resolves to whether that changed it. `fixed` is the size of the system
 * prompt and tools. `overflows` is how often the provider has just called it too long, which counts for more than any estimate.
 */
export async function compact(turn: Turn, model: Model, fixed: number, overflows = 0): Promise<boolean> {
  const { contextWindow: window, maxTokens } = model;
  const least = fixed + estimateTokens(requestOf(turn.run));
  // Images and PDFs have a limit of their own, and are not compacted.
  const media = planMedia(turn.context, model);
  const floor = Math.max(least, Math.min(least + mediaTokens(media), window * COMPACT_AT));
  const limit = Math.max((floor + window) / 2, Math.min(window * COMPACT_AT, window - maxTokens));
  const size = contextTokens(turn.context, fixed, media);
  const begun = runtimeEntries(turn.context).findLast(
    ({ partialSummary, runId }) => partialSummary && runId === turn.run.id,
  )?.partialSummary;
  if (size <= limit && floor < window && overflows === 0 && !begun) return false;
  // What follows counts entries, which could change if their commit had to be decided again.
  await turn.flush();
  failIfItCannotFit(turn, model, least);

  const used = size - floor;
  const space =
    overflows === 0 ? limit - floor : Math.min(limit - floor, Math.max(used, MIN_SPACE_TOKENS)) / 2 ** (overflows - 1);
  const last = turn.context.at(-1);
  if (!begun && setOutputAside(turn, model, used, space)) return true;
  const hasSetAside = turn.context.at(-1) !== last;
  const start = begun ?? { keep: keptFrom(turn, space), summary: '', chars: 0 };
  return (await replaceWithSummary(turn, start, space)) || hasSetAside;
}
