import { MAX_OUTPUT_CHARS } from '@brood/machines';
import { z } from 'zod';
import type { MachineTool } from '../tool.ts';
import { occurrences } from './occurrences.ts';
import type { Replacement } from './replace-text.ts';
import { noteSeen, seenText } from './seen-text.ts';
import { asShown, decodeFile, encodeFile } from './text-encoding.ts';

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
    const { replaceText } = await import('./replace-text.ts');
    let editedLines = '';
    await machine.updateFile(path, (content) => {
      signal.throwIfAborted();
      const file = decodeFile(content);
      const shown = asShown(file.text);
      const replacements = locate(shown, edits);
      editedLines = linesAfter(shown, replacements);
      return encodeFile(replaceText(file, replacements));
    });
    if (seenText(machine, path)) noteSeen(machine, path, editedLines);
    return `Made ${edits.length} edit(s) to ${path}.`;
  },
};

function locate(shown: string, edits: Args['edits']): Replacement[] {
  const matches = edits
    .map(({ oldText, newText }, index) => {
      const name = `edits[${index}].oldText`;
      return { name, text: newText, ...findOnce(shown, asShown(oldText), name) };
    })
    .sort((a, b) => a.start - b.start);
  for (const [index, { name, start }] of matches.entries()) {
    const previous = matches[index - 1];
    if (previous && start < previous.end) throw refusal(`${name} overlaps ${previous.name}; merge them`);
  }
  return matches;
}

/** The lines that the replacements touch, as they will read. One that is too long to be read is left out. */
function linesAfter(shown: string, replacements: Replacement[]): string {
  const padded = `\n${shown}\n`;
  const between = (from = -1, to = shown.length + 1) => padded.slice(from + 1, to + 1).replace(/\n.*\n/s, '\n');
  const pieces = replacements.map(({ start, text }, index) => between(replacements[index - 1]?.end, start) + text);
  const lines = `${pieces.join('')}${between(replacements.at(-1)?.end)}`.split('\n');
  return lines.filter(({ length }) => length <= MAX_OUTPUT_CHARS).join('\n');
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

function lineAt(text: string, offset: number): number {
  let line = 1;
  for (let at = 0; at < offset; at++) if (text[at] === '\n') line++;
  return line;
}

function refusal(reason: string): Error {
  return new Error(`${reason}. Nothing was changed.`);
}
