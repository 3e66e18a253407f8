import { resolve } from 'node:path';
import type { SpawnRequest } from '@brood/client';
import { type ClientFlags, connect } from '../connect.ts';
import { follow, report } from '../follow.ts';
import { interruptSignal } from '../interrupt-signal.ts';
import { readAttachments } from '../read-attachments.ts';
import { messageFrom, nameOf, readInput } from '../read-input.ts';
import { type TaskFlags, taskFields } from '../task-flags.ts';
import { oneLine, printJson } from '../terminal/text.ts';
import { warnIfOtherRepository } from '../working-folder.ts';

interface Flags extends ClientFlags, TaskFlags {
  from?: string;
  batch?: string;
  key?: string;
  worktree?: boolean;
  carryChanges?: boolean;
  project?: string;
  cwd?: string;
  check?: string;
  timeout?: number;
  schema?: string;
  deny?: string[];
  wait?: boolean;
  retry?: boolean;
}

export async function spawn(task: string | undefined, flags: Flags): Promise<void> {
  if ((task === undefined) === (flags.from === undefined)) throw new Error('give either a task, or --from FILE');
  const fields = await spawnFields(flags);
  if (task === undefined) return (await import('../batch/spawn-batch.ts')).spawnBatch(flags.from ?? '', fields, flags);
  if (flags.batch) throw new Error('--batch goes with --from; for one task, use --key');
  if (flags.retry) throw new Error('--retry goes with --from; for one task, use `brood retry RUN`');

  const request = { ...fields, task: await messageFrom(task), idempotencyKey: flags.key };
  const brood = await connect(flags);
  if (!flags.cwd && !flags.project) await warnIfOtherRepository(brood, flags);
  const handle = await brood.spawn(request);
  for (const remark of [handle.receipt.warning, handle.receipt.note]) if (remark) console.error(oneLine(remark));
  if (flags.wait) report(await follow(handle, interruptSignal()), flags);
  else if (flags.json) printJson(handle.receipt);
  else console.log(handle.runId);
}

async function spawnFields(flags: Flags): Promise<Omit<SpawnRequest, 'task'>> {
  return {
    ...taskFields(flags),
    attachments: await readAttachments(flags.attach),
    worktree: flags.project === undefined ? (flags.worktree ?? flags.carryChanges) : true,
    worktreeCarryChanges: flags.carryChanges,
    projectId: flags.project,
    cwd: flags.cwd && resolve(flags.cwd),
    check: flags.check,
    runTimeoutSeconds: flags.timeout,
    tools: flags.deny && { deny: flags.deny },
    outputSchema: flags.schema === undefined ? undefined : await readSchema(flags.schema),
  };
}

async function readSchema(file: string): Promise<Record<string, unknown>> {
  const text = await readInput(file);
  const { JsonError, parseStrictJson } = await import('@brood/service/strict-json');
  try {
    return parseStrictJson(text) as Record<string, unknown>;
  } catch (error) {
    throw error instanceof JsonError ? new Error(error.in(nameOf(file))) : error;
  }
}
