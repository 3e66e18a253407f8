// What part of a history a model is given, and how large that is.
import { type Entry, isShown, toolCallsOf, type UserEntry } from '../records/transcript.ts';
import { estimateTokens } from '../text.ts';
import { prunesOutput, withOutputPruned } from './pruned-output.ts';

/** What providers add around each message. */
const FRAMING_TOKENS = 4;

const sizes = new WeakMap<Entry, number>();

export function plainText(entry: Entry): string {
  if (entry.role === 'user') return `${entry.context ?? ''}${entry.text}${entry.request ?? ''}`;
  if (entry.role === 'tool') return entry.results.map(({ text }) => text).join('\n');
  return entry.parts
    .map((part) => (part.type === 'tool-call' ? `${part.name}(${part.arguments})` : part.text))
    .join('\n');
}

export function entryTokens(entry: Entry): number {
  let tokens = sizes.get(entry);
  if (tokens === undefined) {
    tokens = estimateTokens(plainText(entry)) + FRAMING_TOKENS;
    sizes.set(entry, tokens);
  }
  return tokens;
}

export const isSummary = (entry: Entry): boolean => entry.role === 'user' && entry.kind === 'summary';

/** A summary begins a context anew, and so does a child's task after what its fork inherited. */
const restartOf = (context: readonly Entry[]): number =>
  context.findLastIndex((entry) => entry.role === 'user' && (entry.kind === 'summary' || entry.kind === 'task')) + 1;

export const sinceRestart = (context: readonly Entry[]): readonly Entry[] => context.slice(restartOf(context));

/** The runtime entries that still hold. Earlier ones are out of date, or about another session's children. */
export const runtimeEntries = (context: readonly Entry[]): (Entry & UserEntry)[] =>
  sinceRestart(context).filter((entry): entry is Entry & UserEntry => !isShown(entry));

/** Says whether the model is given the entry at an index of this context. */
export function isSentIn(context: readonly Entry[]): (entry: Entry, position: number) => boolean {
  const restart = restartOf(context);
  const summary = context.findLast(isSummary);
  return (entry, position) => {
    if (isSummary(entry)) return entry === summary;
    return isShown(entry) || (position >= restart && plainText(entry) !== '');
  };
}

/**
 * The size of a context: what the provider counted at its last reply and an estimate of what came after, or an
 * estimate of the whole if that is more, since some servers leave cached input out of their count.
 * `fixedTokens` is the system prompt and the tools. `media` is what images and PDFs add to the entries at some positions.
 */
export function contextTokens(
  entries: readonly Entry[],
  fixedTokens = 0,
  media: { position: number; tokens: number }[] = [],
): number {
  let [estimated, counted] = [fixedTokens, 0];
  const isSent = isSentIn(entries);
  const added: number[] = [];
  for (const { position, tokens } of media) added[position] = (added[position] ?? 0) + tokens;
  let position = -1;
  for (const entry of withOutputPruned(entries, 0)) {
    position++;
    // Counts from before a compaction include what it took out.
    if (isSummary(entry) || prunesOutput(entry)) counted = 0;
    if (!isSent(entry, position)) continue;
    const tokens = entryTokens(entry) + (added[position] ?? 0);
    estimated += tokens;
    if (entry.role === 'assistant' && !entry.cutShort) counted = entry.usage.totalTokens;
    else counted += tokens;
  }
  return Math.max(estimated, counted);
}

/** The last model reply, if only tool results follow it and some of its calls have none yet. */
export function unansweredReply(entries: readonly Entry[]): { index: number; answered: Set<number> } | undefined {
  const answered = new Set<number>();
  for (let index = entries.length - 1; index >= 0; index--) {
    const entry = entries[index];
    if (entry?.role === 'tool') for (const { call } of entry.results) answered.add(call);
    else
      return entry?.role === 'assistant' && toolCallsOf(entry.parts).length > answered.size
        ? { index, answered }
        : undefined;
  }
  return undefined;
}
