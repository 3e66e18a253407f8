import { setTimeout as sleep } from 'node:timers/promises';
import type { Machine, MachineProcess } from '@brood/machines';
import { z } from 'zod';
import type { MachineTool } from '../tool.ts';
import { describeOutcome, MAX_LISTED_COMMAND_CHARS, report } from './report.ts';

/** Every poll costs a model call, so one that would find the process running waits a little for its end. */
const DEFAULT_WAIT_SECONDS = 5;
/** A waiting poll holds an executor's slot. */
const MAX_WAIT_SECONDS = 300;

const parameters = z.strictObject({
  action: z.enum(['list', 'poll', 'write', 'kill']),
  sessionId: z.string().optional().describe('From exec; needed except for list'),
  data: z.string().meta({ verbatim: true }).optional().describe('write: text for stdin; no newline is added'),
  eof: z.boolean().optional().describe('write: then close stdin'),
  waitSeconds: z
    .number()
    .optional()
    .describe(`poll: how long to wait for its end. Default ${DEFAULT_WAIT_SECONDS}, at most ${MAX_WAIT_SECONDS}`),
});

export const processTool: MachineTool<z.infer<typeof parameters>> = {
  name: 'process',
  description: "Manage this turn's background commands. poll and kill return the new output and the status.",
  parameters,
  effects: 'unknown',
  async run({ action, sessionId, data, eof, waitSeconds = DEFAULT_WAIT_SECONDS }, { machine, signal }) {
    if (action === 'list') return list(machine);
    const target = machine.backgroundProcesses().find(({ id }) => id === sessionId);
    if (!target) {
      const cause = sessionId
        ? 'No process has that sessionId. One is forgotten once its end is reported, or its turn is over.'
        : `${action} needs a sessionId.`;
      throw new Error(`${cause}\n${list(machine)}`);
    }
    switch (action) {
      case 'poll':
        await waitForEnd(target, Math.max(0, Math.min(waitSeconds, MAX_WAIT_SECONDS)), signal);
        return report(target.collect());
      case 'kill':
        await target.kill();
        return report(target.collect());
      case 'write':
        if (!data && !eof) throw new Error('write needs data, or eof.');
        if (data) target.write(data);
        if (eof) target.endInput();
        return 'Sent. Poll for the output.';
    }
  },
};

function list(machine: Machine): string {
  const lines = machine.backgroundProcesses().map(({ id, outcome, command }) => {
    return `${id} [${describeOutcome(outcome)}] ${JSON.stringify(command.slice(0, MAX_LISTED_COMMAND_CHARS))}`;
  });
  return lines.join('\n') || 'There are no background processes.';
}

async function waitForEnd(target: MachineProcess, seconds: number, signal: AbortSignal): Promise<void> {
  const done = new AbortController();
  const timeUp = sleep(seconds * 1000, undefined, { signal: AbortSignal.any([signal, done.signal]) });
  await Promise.race([target.ended, timeUp]).finally(() => done.abort());
}
