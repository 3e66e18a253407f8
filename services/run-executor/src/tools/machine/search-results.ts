// What `grep` and `glob` have in common.
import { MAX_OUTPUT_CHARS, type Machine } from '@brood/machines';
import type { SearchHit, SearchQuery } from '@brood/machines/search';
import { z } from 'zod';
import { atLeast } from './whole-number.ts';

/** Enough to judge a search by. One that gives more is usually better narrowed. */
const PAGE_LINES = 200;
/** Each page searches again from the start. */
const MAX_OFFSET = 10_000;

export const searchParameters = {
  path: z.string().optional(),
  includeIgnored: z.boolean().optional(),
  offset: atLeast(0)
    .refine((offset) => offset <= MAX_OFFSET, `must be at most ${MAX_OFFSET}; narrow the search`)
    .optional(),
};

/** Quoted if need be, so that a name with a line break in it does not read as two. */
export const quoteIfNeeded = (name: string): string => (/\p{Cc}/u.test(name) ? JSON.stringify(name) : name);

/** A file's lines follow its name, as ripgrep shows them: `:` after the number of a match, `-` after that of context. */
function format({ path, count, line }: SearchHit, previous: SearchHit | undefined): string {
  if (!line) return count ? `${quoteIfNeeded(path)}:${count}` : quoteIfNeeded(path);
  const heading = previous?.path === path ? '' : `${previous ? '\n' : ''}${quoteIfNeeded(path)}\n`;
  return `${heading}${line.number}${line.isMatch ? ':' : '-'}${line.text.includes('\0') ? '[binary]' : line.text}`;
}

export async function searchPage(
  machine: Machine,
  { path = '.', offset = 0, ...query }: Omit<SearchQuery, 'path' | 'limit'> & { path?: string; offset?: number },
): Promise<string> {
  const found = await machine.search({ ...query, path, limit: offset + PAGE_LINES + 1 });
  if (found.length === 0) {
    return query.includeIgnored
      ? '[No matches.]'
      : '[No matches. Git-ignored files are left out unless includeIgnored.]';
  }
  if (found.length <= offset) throw new Error(`offset ${offset} is past the end; there are ${found.length} result(s)`);
  const hits = found.slice(offset);
  const lines: string[] = [];
  let chars = 0;
  for (const [index, hit] of hits.slice(0, PAGE_LINES).entries()) {
    const line = format(hit, hits[index - 1]);
    chars += line.length + 1;
    if (chars > MAX_OUTPUT_CHARS) break;
    lines.push(line);
  }
  const more = `\n[There are more. Narrow the search, or go on with offset=${offset + lines.length}.]`;
  return lines.join('\n') + (lines.length < hits.length ? more : '');
}
