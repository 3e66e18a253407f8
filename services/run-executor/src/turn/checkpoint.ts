// Saves a person's checkout before a turn first changes it.

import { setTimeout as sleep } from 'node:timers/promises';
import { FULL_DISK_WAIT_MS, isDiskFull } from '@brood/service';
import { abridge, isInOwnWorkspace, isReadOnly, messageOf, treeIdOf, unlessAborted } from '@brood/shared';
import type { Turn } from './turn.ts';

const TASK_CHARS = 80;
const SHORT_ID_CHARS = 8;
const FULL_DISK_POLL_MS = 1000;

const checkpoints = new WeakMap<Turn, Promise<void>>();

async function take({ actor, executor, run }: Turn): Promise<void> {
  const { checkpointsDir, dataDir, config, log } = executor;
  const { agent, session } = actor;
  const isBroods =
    session.machineOf !== undefined || session.place?.worktreeOf !== undefined || isInOwnWorkspace(actor);
  // A harness has its own tools, which no access setting binds.
  if (isBroods || !config.checkpoints.enabled || (!session.harness && isReadOnly(agent, session))) return;
  const taken = await (await import('@brood/git')).takeCheckpoints({
    checkpointsDir,
    ceiling: dataDir,
    root: session.place?.root ?? agent.workspace,
    hidden: executor.secretPaths,
    reason: `run ${run.id.slice(0, SHORT_ID_CHARS)}: ${abridge(run.spec.task.trim().replace(/\s+/g, ' '), TASK_CHARS)}`,
    runId: run.id,
    group: treeIdOf(run),
    retention: config.checkpoints,
  });
  for (const [checkout, { id, warnings }] of taken) {
    if (warnings.length > 0)
      log.warn({ runId: run.id, checkout, id }, `an incomplete checkpoint: ${warnings.join(' ')}`);
  }
}

/** Call before anything that may change files. It rejects if the checkout could not be saved, and then tries again. */
export function ensureCheckpoint(turn: Turn): Promise<void> {
  const taking =
    checkpoints.get(turn) ??
    take(turn).catch((cause) => {
      checkpoints.delete(turn);
      throw new Error(`Nothing was done, since the checkout could not be saved first. ${messageOf(cause)}`, { cause });
    });
  checkpoints.set(turn, taking);
  return unlessAborted(taking, turn.signal);
}

/** For a step that no model can repeat, and whose failure would end the run: it waits out a full disk first. */
export async function awaitCheckpoint(turn: Turn): Promise<void> {
  const deadline = Date.now() + FULL_DISK_WAIT_MS;
  const mustWait = async () =>
    Date.now() < deadline && (await isDiskFull(turn.executor.checkpointsDir, turn.executor.dataDir));
  try {
    await ensureCheckpoint(turn);
  } catch {
    while (await mustWait()) await sleep(FULL_DISK_POLL_MS, undefined, { signal: turn.signal });
    turn.signal.throwIfAborted();
    // Also if it did not wait: the disk may have had room again by the time that it was asked.
    await ensureCheckpoint(turn);
  }
}
