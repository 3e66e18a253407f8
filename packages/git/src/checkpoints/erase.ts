// Takes erased text out of checkpoints. The files in them are the person's own, as they were before a run, and stay.
import { randomUUID } from 'node:crypto';
import { rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring } from '@brood/shared';
import { namesIn, within } from '../files.ts';
import { RECORD_FILE, readCheckpoints, reasonWithoutTask } from './checkpoint.ts';

export interface CheckpointErasure {
  checkpointsDir: string;
  isErased(runId: string): Promise<boolean>;
  /** Real paths. The checkpoints of the checkouts in them are deleted. */
  erasedFolders: string[];
}

export async function eraseCheckpoints({ checkpointsDir, isErased, erasedFolders }: CheckpointErasure): Promise<void> {
  const isInErased = (path?: string) => path && erasedFolders.some((folder) => within(folder, path) !== undefined);
  for (const name of (await namesIn(checkpointsDir)) ?? []) {
    const store = join(checkpointsDir, name);
    const checkpoints = await readCheckpoints(store);
    if (checkpoints.some(({ top }) => isInErased(top))) {
      await rm(store, { recursive: true, force: true });
      continue;
    }
    for (const { runId, ...checkpoint } of checkpoints) {
      if (runId === undefined || !(await isErased(runId))) continue;
      const draft = join(store, `draft-${randomUUID()}`);
      await writeFile(draft, JSON.stringify({ ...checkpoint, reason: reasonWithoutTask(checkpoint) }), { flush: true });
      // A newer checkpoint may have pushed it out meanwhile.
      await rename(draft, join(store, checkpoint.id, RECORD_FILE)).catch(ignoring('ENOENT'));
    }
  }
}
