import { resolve } from 'node:path';
import type { SpawnRequest } from '@brood/client';
import { readAttachments } from './read-attachments.ts';
import { nameOf, readInput } from './read-input.ts';
import { type TaskFlags, taskFields } from './task-flags.ts';

export interface SpawnFlags extends TaskFlags {
  worktree?: boolean;
  carryChanges?: boolean;
  project?: string;
  cwd?: string;
  check?: string;
  timeout?: number;
  schema?: string;
  deny?: string[];
  ask?: string[];
  attended?: boolean;
}

export async function spawnFields(flags: SpawnFlags): Promise<Omit<SpawnRequest, 'task'>> {
  return {
    ...taskFields(flags),
    attachments: await readAttachments(flags.attach),
    worktree: flags.project === undefined ? (flags.worktree ?? flags.carryChanges) : true,
    worktreeCarryChanges: flags.carryChanges,
    projectId: flags.project,
    cwd: flags.cwd && resolve(flags.cwd),
    check: flags.check,
    runTimeoutSeconds: flags.timeout,
    tools: (flags.deny ?? flags.ask) && { deny: flags.deny, ask: flags.ask },
    attended: flags.attended,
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
