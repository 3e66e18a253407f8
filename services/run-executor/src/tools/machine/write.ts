import { z } from 'zod';
import type { MachineTool } from '../tool.ts';

const parameters = z.strictObject({ path: z.string(), content: z.string() });

export const writeTool: MachineTool<z.infer<typeof parameters>> = {
  name: 'write',
  description: 'Create or overwrite a file, making its parent folders.',
  parameters,
  effects: 'files',
  async run({ path, content }, { machine, signal }) {
    signal.throwIfAborted();
    await machine.writeFile(path, content);
    return `Wrote ${Buffer.byteLength(content)} bytes to ${path}.`;
  },
};
