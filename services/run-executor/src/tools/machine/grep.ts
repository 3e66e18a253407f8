import { z } from 'zod';
import type { MachineTool } from '../tool.ts';
import { searchPage, searchParameters } from './search-results.ts';
import { atLeast } from './whole-number.ts';

/** Room for a long alternation. Linux allows an argument 128 KiB. */
const MAX_PATTERN_CHARS = 10_000;
/** Beyond this, `read` serves better. */
const MAX_CONTEXT_LINES = 100;

const parameters = z.strictObject({
  pattern: z
    .string()
    .meta({ verbatim: true })
    .refine(
      ({ length }) => length > 0 && length <= MAX_PATTERN_CHARS,
      `must have 1 to ${MAX_PATTERN_CHARS} characters`,
    ),
  glob: z.string().optional().describe('Only these files'),
  ignoreCase: z.boolean().optional(),
  literal: z.boolean().optional(),
  multiline: z.boolean().optional(),
  context: atLeast(0).optional().describe('Lines around each match'),
  filesOnly: z.boolean().optional(),
  ...searchParameters,
});

export const grepTool: MachineTool<z.infer<typeof parameters>> = {
  name: 'grep',
  description: 'Search file contents with a ripgrep regex. Returns numbered lines, or with filesOnly, path:count.',
  parameters,
  effects: 'none',
  run({ pattern, ignoreCase, literal, multiline, context = 0, filesOnly: countOnly, ...scope }, { machine, signal }) {
    const text = { pattern, ignoreCase, literal, multiline, countOnly, context: Math.min(context, MAX_CONTEXT_LINES) };
    return searchPage(machine, { ...scope, text, signal });
  },
};
