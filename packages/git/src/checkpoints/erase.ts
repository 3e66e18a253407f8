// Takes erased text out of checkpoints. The files in them are the person's own, as they were before a run, and stay.
import { randomUUID } from 'node:crypto';
import { rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring } from '@brood/shared';
import { namesIn, within } from '../files.ts';
import { RECORD_FILE, readCheckpoints, reasonWithoutTask } from './checkpoint.ts';

const storesIn = async (checkpointsDir: string): Promise<string[]> =>
  ((await namesIn(checkpointsDir)) ?? []).map((name) => join(checkpointsDir, name));

/** Deletes the checkpoints of every checkout under this real path. */
export async function deleteCheckpointsUnder(checkpointsDir: string, folder: string): Promise<void> {
  for (const store of await storesIn(checkpointsDir)) {
    const isUnder = (await readCheckpoints(store)).some(({ top }) => top && within(folder, top) !== undefined);
    if (isUnder) await rm(store, { recursive: true, force: true });
  }
}

export async function eraseCheckpointTasks(checkpointsDir: string, isErased: (runId: string) => Promise<boolean>) {
  for (const store of await storesIn(checkpointsDir)) {
    for (const { runId, ...checkpoint } of await readCheckpoints(store)) {
      if (runId === undefined || !(await isErased(runId))) continue;
      const draft = join(store, `draft-${randomUUID()}`);
      await writeFile(draft, JSON.stringify({ ...checkpoint, reason: reasonWithoutTask(checkpoint) }), { flush: true });
      // A newer checkpoint may have pushed it out meanwhile.
      await rename(draft, join(store, checkpoint.id, RECORD_FILE)).catch(ignoring('ENOENT'));
    }
  }
}
