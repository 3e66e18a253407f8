import { type FolderEntry, MAX_OUTPUT_CHARS } from '@brood/machines';
import { z } from 'zod';
import type { MachineTool } from '../tool.ts';
import { quoteIfNeeded } from './search-results.ts';

/** Past this, a model is better served by a search than by more names. */
const MAX_ENTRIES = 2000;
const SUFFIXES: Record<FolderEntry['kind'], string> = { file: '', folder: '/', link: '@', other: '' };

const parameters = z.strictObject({ path: z.string().optional().describe('Default: the working folder') });

export const lsTool: MachineTool<z.infer<typeof parameters>> = {
  name: 'ls',
  description: 'List a folder. Folders end in /, symlinks in @.',
  parameters,
  effects: 'none',
  async run({ path = '.' }, { machine, signal }) {
    let names: string[] = [];
    let total = 0;
    for await (const { name, kind } of machine.listFolder(path)) {
      signal.throwIfAborted();
      total++;
      names.push(quoteIfNeeded(name) + SUFFIXES[kind]);
      if (names.length === 2 * MAX_ENTRIES) names = firstByName(names);
    }
    if (total === 0) return '[empty folder]';
    let chars = 0;
    const shown = firstByName(names).filter((name) => {
      chars += name.length + 1;
      return chars <= MAX_OUTPUT_CHARS;
    });
    const cut = `\n[The first ${shown.length} of ${total} entries. Search the rest with glob.]`;
    return shown.join('\n') + (shown.length < total ? cut : '');
  },
};

function firstByName(names: string[]): string[] {
  return names.sort().slice(0, MAX_ENTRIES);
}
