import { z } from 'zod';
import type { MachineTool } from '../tool.ts';
import { occurrences } from './occurrences.ts';

/** Each edit searches the whole file, on the event loop. */
const MAX_EDITS = 100;

const parameters = z.strictObject({
  path: z.string(),
  edits: z
    .array(z.strictObject({ oldText: z.string(), newText: z.string() }))
    .refine((edits) => edits.length >= 1 && edits.length <= MAX_EDITS, `give 1 to ${MAX_EDITS} edits`),
});

type Args = z.infer<typeof parameters>;

export const editTool: MachineTool<Args> = {
  name: 'edit',
  description:
    'Replace text in a file. Each oldText must match exactly once in the file as it is now, whitespace included, ' +
    'and not overlap another. If one edit fails, none is made.',
  parameters,
  effects: 'files',
  async run({ path, edits }, { machine, signal }) {
    await machine.updateFile(path, (content) => {
      signal.throwIfAborted();
      // Latin-1 is one character for each byte, so whatever is not replaced comes back exactly, UTF-8 or not.
      return Buffer.from(applyEdits(content.toString('latin1'), edits), 'latin1');
    });
    return `Made ${edits.length} edit(s) to ${path}.`;
  },
};

function applyEdits(original: string, edits: Args['edits']): string {
  // Matching is done on the text as `read` shows it.
  const shown = original.replaceAll('\r\n', '\n');
  const matches = edits
    .map(({ oldText, newText }, index) => {
      const name = `edits[${index}].oldText`;
      return { name, newText, ...findOnce(shown, asBytes(oldText).replaceAll('\r\n', '\n'), name) };
    })
    .sort((a, b) => a.start - b.start);

  const originalOffset = offsetMapper(original);
  let result = '';
  let copiedTo = 0;
  for (const [index, { name, newText, start, end }] of matches.entries()) {
    const previous = matches[index - 1];
    if (previous && start < previous.end) throw refusal(`${name} overlaps ${previous.name}; merge them`);
    const from = originalOffset(start);
    const replacement = usesCrlfAt(original, from) ? newText.replace(/\r?\n/g, '\r\n') : newText;
    result += original.slice(copiedTo, from) + asBytes(replacement);
    copiedTo = originalOffset(end);
  }
  return result + original.slice(copiedTo);
}

function findOnce(text: string, wanted: string, name: string): { start: number; end: number } {
  if (wanted === '') throw refusal(`${name} is empty; to insert, replace a neighbouring line with itself and more`);
  const [start, again] = occurrences(text, wanted);
  if (start === undefined) throw refusal(`${name} was not found; read the file and copy the text exactly`);
  if (again !== undefined) {
    const lines = `${lineAt(text, start)} and ${lineAt(text, again)}`;
    throw refusal(`${name} matches more than once, first at lines ${lines}; include more of the text around it`);
  }
  return { start, end: start + wanted.length };
}

/** Turns offsets in the text without its CRs into offsets in the original. They must be asked for in order. */
function offsetMapper(original: string): (shownOffset: number) => number {
  let dropped = 0;
  let nextCr = original.indexOf('\r\n');
  return (shownOffset) => {
    while (nextCr !== -1 && nextCr < shownOffset + dropped) {
      dropped++;
      nextCr = original.indexOf('\r\n', nextCr + 2);
    }
    return shownOffset + dropped;
  };
}

/** Goes by the line at that offset, as a file may mix endings, or by the one before a last line that has none. */
function usesCrlfAt(text: string, offset: number): boolean {
  const newline = text.indexOf('\n', offset);
  return text[(newline === -1 ? text.lastIndexOf('\n') : newline) - 1] === '\r';
}

function lineAt(text: string, offset: number): number {
  let line = 1;
  for (let at = 0; at < offset; at++) if (text[at] === '\n') line++;
  return line;
}

function asBytes(text: string): string {
  return Buffer.from(text).toString('latin1');
}

function refusal(reason: string): Error {
  return new Error(`${reason}. Nothing was changed.`);
}
