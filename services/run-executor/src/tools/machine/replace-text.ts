// Turns changes to the text that a model was shown into the smallest changes to the file's own text.
import { type ChangeObject, diffChars, diffLines } from 'diff';
import { asShown, CRLF, type DecodedFile, hasLegacyEncoding } from './text-encoding.ts';

/** `start` and `end` are offsets in the text as shown. */
export interface Replacement {
  start: number;
  end: number;
  text: string;
}

/** A diff is quadratic in these, and runs on the event loop. */
const MAX_CHANGED_LINES = 1500;
const MAX_CHANGED_CHARS = 200;
const UNDECODABLE = '\uFFFD';

/**
 * Applies replacements, which are in order and do not overlap. What a replacement leaves as it was keeps its line
 * endings and undecodable bytes, and a new line takes the ending of the line that it is put in.
 */
export function replaceText(file: DecodedFile, replacements: Replacement[]): DecodedFile {
  const { text: original } = file;
  const hasUndecodable = !original.isWellFormed();
  const hasCrlf = original.includes('\r\n');
  const hasMixedEndings = hasCrlf && /(?<!\r)\n|\r\r\n/.test(original);
  const changes = hasUndecodable || hasMixedEndings ? minimise(asShown(original), replacements) : replacements;
  if (hasUndecodable) refuseUnencodable(file, changes);

  const originalOffset = offsetMapper(original);
  let result = '';
  let copiedTo = 0;
  for (const { start, end, text } of changes) {
    const from = originalOffset(start);
    const added = hasCrlf && usesCrlfAt(original, from) ? text.replace(/\r?\n/g, '\r\n') : text;
    result += original.slice(copiedTo, from) + added.toWellFormed();
    copiedTo = originalOffset(end);
  }
  return { ...file, text: result + original.slice(copiedTo) };
}

/** Splits each replacement into the parts that differ: by lines, then by characters where those are alike. */
function minimise(shown: string, replacements: Replacement[]): Replacement[] {
  return replacements
    .flatMap(({ start, end, text }) => {
      const lines = diffLines(shown.slice(start, end), text, { maxEditLength: MAX_CHANGED_LINES });
      if (!lines) throw new Error('too many changes at once to keep its line endings and bytes. Make fewer at a time');
      return toReplacements(lines, start);
    })
    .flatMap((hunk) => {
      const chars = diffChars(shown.slice(hunk.start, hunk.end), hunk.text, { maxEditLength: MAX_CHANGED_CHARS });
      return chars ? toReplacements(chars, hunk.start) : hunk;
    });
}

function toReplacements(parts: ChangeObject<string>[], offset: number): Replacement[] {
  const replacements: Replacement[] = [];
  for (const { value, added, removed } of parts) {
    const start = offset;
    if (!added) offset += value.length;
    if (!added && !removed) continue;
    const text = added ? value : '';
    const last = replacements.at(-1);
    if (last?.end === start) Object.assign(last, { end: offset, text: last.text + text });
    else replacements.push({ start, end: offset, text });
  }
  return replacements;
}

function refuseUnencodable(file: DecodedFile, changes: Replacement[]): void {
  const added = changes.map(({ text }) => text).join('');
  if (added.includes(UNDECODABLE)) {
    throw new Error(
      `${UNDECODABLE} stands for a byte that cannot be shown, so it cannot be added or moved. Edit around it, or use a command`,
    );
  }
  if (/\P{ASCII}/u.test(added) && hasLegacyEncoding(file)) {
    throw new Error('not UTF-8, so only ASCII can be added. For other text, convert it with a command such as iconv');
  }
}

/** Turns offsets in the text without its CRs into offsets in the original. They must be asked for in order. */
function offsetMapper(original: string): (shownOffset: number) => number {
  let dropped = 0;
  const endings = original.matchAll(CRLF);
  let next = endings.next().value;
  return (shownOffset) => {
    while (next && next.index < shownOffset + dropped) {
      dropped += next[0].length - 1;
      next = endings.next().value;
    }
    return shownOffset + dropped;
  };
}

/** Goes by the line at that offset, as a file may mix endings, or by the one before a last line that has none. */
function usesCrlfAt(text: string, offset: number): boolean {
  const newline = text.indexOf('\n', offset);
  return text[(newline === -1 ? text.lastIndexOf('\n') : newline) - 1] === '\r';
}
