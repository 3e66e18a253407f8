import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { DAY_MS } from '@brood/shared';
import { entryAt, namesIn } from '../files.ts';
import { type Checkpoint, firstOfEachGroup, haveSameState } from './checkpoint.ts';

export interface Retention {
  /** How many are kept of those that began a tree's changes, and how many of the others. */
  keep: number;
  maxAgeDays: number;
}

/** No capture takes this long, so an older draft is a dead process's. */
const MAX_DRAFT_AGE_MS = 60 * 60_000;

export const cutoffOf = ({ maxAgeDays }: Retention): number => Date.now() - maxAgeDays * DAY_MS;

/**
 * Which to delete, of a list that is newest first. The first of a tree has the person's own work, so neither the
 * tree's later ones push it out, nor trees that changed nothing.
 */
export function surplusOf(checkpoints: Checkpoint[], retention: Retention): Checkpoint[] {
  const recent = checkpoints.filter(({ createdAt }) => createdAt >= cutoffOf(retention));
  const firsts = firstOfEachGroup(recent);
  const distinct =
    firsts.length > retention.keep ? firsts.filter((one, at) => !haveSameState(one, firsts[at - 1])) : firsts;
  const later = recent.filter((one) => !firsts.includes(one));
  const kept = new Set([...distinct.slice(0, retention.keep), ...later.slice(0, retention.keep)]);
  return checkpoints.filter((one) => !kept.has(one));
}

async function deleteOlder(folder: string, prefix: string, before: number): Promise<void> {
  for (const name of ((await namesIn(folder)) ?? []).filter((one) => one.startsWith(prefix))) {
    const entry = await entryAt(join(folder, name));
    if (entry && entry.mtimeMs < before) await rm(join(folder, name), { recursive: true, force: true });
  }
}

export const deleteDeadDrafts = (store: string) => deleteOlder(store, 'draft-', Date.now() - MAX_DRAFT_AGE_MS);

/** A checkout that is no longer worked in gets no new checkpoint that would clear out its old ones. */
export const deleteIdleStores = (checkpointsDir: string, retention: Retention) =>
  deleteOlder(checkpointsDir, '', Math.min(cutoffOf(retention), Date.now() - MAX_DRAFT_AGE_MS));
