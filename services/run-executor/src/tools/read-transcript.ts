// Lets a compacted session read what has left its context. It shows nothing but the session's own past, so no policy applies.
import {
  argumentsOrRefuse,
  BYTES_PER_TOKEN,
  badArguments,
  cut,
  type Entry,
  isShown,
  plainSchema,
  plainText,
  READ_TRANSCRIPT,
  refuse,
} from '@brood/shared';
import { z } from 'zod';
import type { ToolSpec } from '../model/types.ts';
import type { OpenReply } from './call.ts';

const MAX_PAGE_CHARS = 20_000;
/** Of the context window, so that a page is not set aside in its turn before it is read. */
const PAGE_SHARE = 0.1;
const CHARS_AROUND_MATCH = 150;
const ENTRIES_AT_ONCE = 200;

const parameters = z.object({
  entry: z.number().int().min(0).optional().describe('The entry to read, or with query the first to search'),
  offset: z.number().int().min(0).optional().describe('The character to start from'),
  query: z.string().max(500).optional().describe('Find the entries that hold this exact text, in any case'),
});

export const readTranscriptSpec: ToolSpec = {
  name: READ_TRANSCRIPT,
  description: 'Read or search the earlier part of this conversation, which was summarised or set aside.',
  parameters: plainSchema(parameters),
};

function pageOf(text: string, entry: number, offset: number, maxChars: number): string {
  const page = cut(text.slice(offset), maxChars);
  const next = offset + page.length;
  if (next < text.length) return `${page}\n[For more: {"entry":${entry},"offset":${next}}]`;
  return page || `[The entry has ${text.length} characters.]`;
}

/** What this tool gave is a copy of something earlier. */
const isOriginal = (entry: Entry): boolean =>
  isShown(entry) && !(entry.role === 'tool' && entry.results.every(({ name }) => name === READ_TRANSCRIPT));

async function search({ turn, position }: OpenReply, query: string, first: number, maxChars: number) {
  const { transcripts } = turn.store;
  const pattern = new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'), 'i');
  let found = '';
  for (let from = first; from < position; from += ENTRIES_AT_ONCE) {
    const entries = await transcripts.read(turn.session, from, Math.min(from + ENTRIES_AT_ONCE, position));
    for (const [place, entry] of entries.entries()) {
      const text = isOriginal(entry) ? plainText(entry) : '';
      const at = text.search(pattern);
      if (at < 0) continue;
      if (found.length > maxChars) return `${found}[For more, search again with "entry":${from + place}.]`;
      const offset = Math.max(0, at - CHARS_AROUND_MATCH);
      const excerpt = text.slice(offset, at + query.length + CHARS_AROUND_MATCH);
      found += `${JSON.stringify({ entry: from + place, offset, role: entry.role, text: excerpt })}\n`;
    }
  }
  return found || 'No entry holds that text.';
}

export async function readTranscript(reply: OpenReply, args: unknown): Promise<string> {
  const { turn, models, position } = reply;
  const { historyFrom } = turn.session;
  const { entry, offset = 0, query } = argumentsOrRefuse(parameters, args);
  const window = Math.min(...models.map(({ contextWindow }) => contextWindow));
  const maxChars = Math.min(MAX_PAGE_CHARS, Math.floor(window * PAGE_SHARE * BYTES_PER_TOKEN));
  if (query) return search(reply, query, Math.max(entry ?? 0, historyFrom), maxChars);
  if (entry === undefined || entry < historyFrom || entry >= position)
    return refuse(badArguments(`Give a query, or an entry from ${historyFrom} to ${position - 1}.`));
  const [found] = await turn.store.transcripts.read(turn.session, entry, entry + 1);
  return pageOf(found && isShown(found) ? plainText(found) : '', entry, offset, maxChars);
}
