import { runCommand } from '@brood/machines';
import { z } from 'zod';
import type { MachineTool } from '../tool.ts';
import { report } from './report.ts';

/** Long enough for most builds and test suites, short enough that a command which hangs does not cost the run. */
const DEFAULT_TIMEOUT_SECONDS = 300;

const parameters = z.strictObject({
  command: z.string().refine((command) => command.trim() !== '', 'must not be empty'),
  workdir: z.string().optional().describe('Default: the working folder'),
  background: z.boolean().optional().describe('Return at once, with a sessionId for the process tool'),
  timeoutSeconds: z
    .number()
    .refine((seconds) => seconds > 0, 'must be more than 0')
    .optional()
    .describe(`Default: ${DEFAULT_TIMEOUT_SECONDS}, or none in the background`),
});

export const execTool: MachineTool<z.infer<typeof parameters>> = {
  name: 'exec',
  description:
    'Run a bash command; returns its output and exit code. What it starts ends with it. ' +
    'A turn’s commands share /tmp, HOME and localhost, so start a server with background.',
  parameters,
  effects: 'unknown',
  async run({ command, workdir, background, timeoutSeconds }, { machine, signal }) {
    if (background) {
      const timeoutMs = timeoutSeconds && timeoutSeconds * 1000;
      const { id } = await machine.start({ command, workdir, background, timeoutMs, signal });
      return `Started, with sessionId ${id}. It is killed when your turn ends; poll or kill it before then.`;
    }
    const seconds = timeoutSeconds ?? DEFAULT_TIMEOUT_SECONDS;
    const result = await runCommand(machine, { command, workdir, timeoutMs: seconds * 1000, signal });
    if (result.outcome.status !== 'timed-out') return report(result);
    throw new Error(`${report(result)} The limit was ${seconds} s. Raise timeoutSeconds, or use background.`);
  },
};
