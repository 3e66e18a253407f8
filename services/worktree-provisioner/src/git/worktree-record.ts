/** Finds what the data folder has on record about a worktree. */
import { mkdir, realpath } from 'node:fs/promises';
import { join } from 'node:path';
import { entryAt, keyOf, openRepository, readSmallFile } from '@brood/git';
import { findSnapshot } from './snapshot.ts';
import { pathsAt, type Worktree, type WorktreePaths, worktreesFolder } from './worktree.ts';

export async function readRecord(paths: WorktreePaths): Promise<Worktree | undefined> {
  const text = await readSmallFile(paths.record);
  return text ? JSON.parse(text) : undefined;
}

export async function pathsFor(id: string, dataDir: string): Promise<WorktreePaths> {
  await mkdir(dataDir, { recursive: true });
  return pathsAt(join(worktreesFolder(await realpath(dataDir)), keyOf(id)));
}

export async function findCreated(paths: WorktreePaths): Promise<Worktree | undefined> {
  const worktree = await readRecord(paths);
  if (!worktree || (await entryAt(paths.checkout))) return worktree;
  const wasRemoved = await findSnapshot(await openRepository(worktree.gitDir), worktree);
  return wasRemoved ? worktree : undefined;
}
