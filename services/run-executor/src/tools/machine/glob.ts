import { z } from 'zod';
import type { MachineTool } from '../tool.ts';
import { searchPage, searchParameters } from './search-results.ts';

const parameters = z.strictObject({ pattern: z.string(), ...searchParameters });

export const globTool: MachineTool<z.infer<typeof parameters>> = {
  name: 'glob',
  description: 'Find files by a glob such as src/**/*.{ts,tsx}. One with no slash matches names at any depth.',
  parameters,
  effects: 'none',
  run: ({ pattern, ...scope }, { machine, signal }) => searchPage(machine, { ...scope, glob: pattern, signal }),
};
