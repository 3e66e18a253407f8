import { z } from 'zod';

export const mcpQuery = z.strictObject({
  project: z.string().min(1).max(4096).optional().describe('The absolute path of the folder that children work in.'),
});
