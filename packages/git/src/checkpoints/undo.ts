/** Lists and restores checkpoints. A person asks for it, so it needs no service. */
import { randomUUID } from 'node:crypto';
import { realpath } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { messageOf } from '@brood/shared';
import { WorktreeError } from '../errors.ts';
import { entryAt, nameAsText } from '../files.ts';
import { headCommit } from '../history.ts';
import { withDraft } from './capture.ts';
import { type Checkpoint, firstOfEachGroup, haveSameState, readCheckpoints, storeOf } from './checkpoint.ts';
import { applyFiles, convertUnchanged, filesAtRisk, planFiles } from './restore-files.ts';
import { assertRestorable, branchNameOf, planHistory, restoreRepository } from './restore-repository.ts';
import { keepDraft } from './take.ts';

export interface CheckpointList {
  checkpointsDir: string;
  top: string;
  /** Newest first. */
  checkpoints: Checkpoint[];
}

/** Those of the checkout that a folder is in, even if its `.git` has been deleted since. */
export async function listCheckpoints(checkpointsDir: string, folder: string): Promise<CheckpointList> {
  for (let top = await realpath(folder); ; top = dirname(top)) {
    const checkpoints = await readCheckpoints(storeOf(checkpointsDir, top));
    if (checkpoints.length > 0 || (await entryAt(join(top, '.git')))) return { checkpointsDir, top, checkpoints };
    if (top === dirname(top))
      throw new WorktreeError(`${folder} is not in a git repository, so it has no checkpoints.`);
  }
}

/** Saves the checkout that a folder is in, before something that a person has asked for changes it. */
export async function saveCheckpoint(checkpointsDir: string, folder: string, reason: string): Promise<void> {
  const { top, checkpoints } = await listCheckpoints(checkpointsDir, folder);
  const store = storeOf(checkpointsDir, top);
  const hidden = [await realpath(dirname(checkpointsDir))];
  // Like the one that an undo takes, it gets no ref in the repository.
  await withDraft({ store, top, root: top, hidden, withoutSecretFiles: true, reason, group: randomUUID() }, (draft) =>
    keepDraft(store, draft, checkpoints),
  );
}

interface BranchChange {
  branch: string;
  /** Absent where the branch does not exist. */
  from?: string;
  to?: string;
}

export interface Restored {
  checkpoint: Checkpoint;
  /** The checkpoint that holds the state before the restore. A dry run keeps none. */
  savedAs?: string;
  written: string[];
  deleted: string[];
  /** The branch or commit that HEAD names now, if it named another. */
  switchedTo?: string;
  branches: BranchChange[];
  /** Other branches that have moved since, and stay. `to` is where they were. */
  branchesLeft: BranchChange[];
  stashEntries: number;
}

/** Undefined if the checkout is in that state already. */
async function restore(list: CheckpointList, checkpoint: Checkpoint, dryRun: boolean): Promise<Restored | undefined> {
  const { checkpointsDir, top, checkpoints } = list;
  const store = storeOf(checkpointsDir, top);
  const target = { checkpoint, location: { gitDir: join(store, checkpoint.id), workTree: top } };
  const request = {
    store,
    top,
    root: join(top, nameAsText(checkpoint.scope)),
    hidden: [await realpath(dirname(checkpointsDir)), ...checkpoint.leftOut.map((name) => join(top, nameAsText(name)))],
    required: await filesAtRisk(store, target),
    reason: `undo to ${checkpoint.id}`,
    group: randomUUID(),
  };
  return withDraft(request, async (current) => {
    const [wanted, now] = [checkpoint.repository, current.checkpoint.repository];
    const files = await planFiles(store, target, current);
    const { updates, left, stash } = planHistory(checkpoint, now);
    const isSameRepository =
      !wanted ||
      (now?.head === wanted.head &&
        headCommit(now) === headCommit(wanted) &&
        now.staged === wanted.staged &&
        JSON.stringify(now.operation) === JSON.stringify(wanted.operation));
    if (isSameRepository && [files.write, files.remove, updates, stash].every(({ length }) => length === 0)) return;

    const changeOf = ({ ref, from, to }: (typeof updates)[number]) => ({ branch: branchNameOf(ref), from, to });
    const restored: Restored = {
      checkpoint,
      written: files.write.map(({ name }) => nameAsText(name)),
      deleted: files.remove.map(({ name }) => nameAsText(name)),
      switchedTo: wanted && wanted.head !== now?.head ? branchNameOf(wanted.head) : undefined,
      branches: updates.map(changeOf),
      branchesLeft: left.map(changeOf),
      stashEntries: stash.length,
    };
    if (dryRun) return restored;

    await assertRestorable(target, now);
    const savedAs = current.checkpoint.id;
    current.checkpoint.movedRefs = now && updates.map(({ ref }) => ref);
    // It gets no ref in the repository, where agents could read it: only the services know which files are secret.
    await keepDraft(store, current, checkpoints);
    await applyFiles(store, target, files).catch((cause) => {
      throw new WorktreeError(`${messageOf(cause)} The state before this attempt is checkpoint ${savedAs}.`, { cause });
    });
    try {
      if (wanted) await restoreRepository(store, target, wanted);
      await convertUnchanged(store, target, files.write);
    } catch (cause) {
      throw new WorktreeError(
        `The files are back, but git failed after that: ${messageOf(cause)} The state before is checkpoint ${savedAs}.`,
        { cause },
      );
    }
    return { ...restored, savedAs };
  });
}

/**
 * Restores a checkpoint, after saving the present state as a new one. Without an id, it takes the state before the
 * latest tree of runs, or restore, that made a difference. Undefined if there is nothing to change.
 */
export async function undo(list: CheckpointList, id?: string, { dryRun = false } = {}): Promise<Restored | undefined> {
  const { checkpoints } = list;
  const candidates = id === undefined ? firstOfEachGroup(checkpoints) : checkpoints.filter((one) => one.id === id);
  if (id !== undefined && candidates.length === 0) throw new WorktreeError(`${list.top} has no checkpoint ${id}.`);
  for (const [at, checkpoint] of candidates.entries()) {
    const restored = !haveSameState(checkpoint, candidates[at - 1]) && (await restore(list, checkpoint, dryRun));
    if (restored) return restored;
  }
  return undefined;
}
