// Tool output that was pruned from the context stays in the transcript. The model gets its start, and where to read the rest.
import type { Entry, ToolEntry } from '../records/transcript.ts';
import { cut } from '../text.ts';

export const READ_TRANSCRIPT = 'read_transcript';
const PREVIEW_CHARS = 200;

export const prunesOutput = (entry: Entry): boolean => entry.role === 'user' && entry.setsAside !== undefined;

function pointerTo({ results }: ToolEntry, index: number, position: number | undefined): string {
  const text = results[index]?.text ?? '';
  // An entry is read as its results, one after another on new lines.
  const offset = results.slice(0, index).reduce((sum, result) => sum + result.text.length + 1, 0);
  const how = position === undefined ? '' : ` To read it: ${READ_TRANSCRIPT} {"entry":${position},"offset":${offset}}`;
  return `${cut(text, PREVIEW_CHARS)}…\n[This output of ${text.length} characters was set aside to make room.${how}]`;
}

/** The context, entry for entry, with pointers in place of pruned output. `from` is its position in the history. */
export function withOutputPruned(context: readonly Entry[], from?: number): readonly Entry[] {
  if (!context.some(prunesOutput)) return context;
  const aside = new Set(
    context.flatMap((entry, entryIndex) =>
      entry.role === 'user' ? (entry.setsAside ?? []).map(([back, index]) => `${entryIndex - back} ${index}`) : [],
    ),
  );
  return context.map((entry, entryIndex) => {
    const isAside = (_: unknown, index: number) => aside.has(`${entryIndex} ${index}`);
    if (entry.role !== 'tool' || !entry.results.some(isAside)) return entry;
    const position = from === undefined ? undefined : from + entryIndex;
    const results = entry.results.map((result, index) =>
      isAside(result, index) ? { ...result, text: pointerTo(entry, index, position) } : result,
    );
    return { ...entry, results };
  });
}
