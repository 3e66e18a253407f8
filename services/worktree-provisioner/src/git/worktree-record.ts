/** Finds what the data folder has on record about a worktree. */
import { mkdir, realpath } from 'node:fs/promises';
import { join } from 'node:path';
import { entryAt, readSmallFile } from './files.ts';
import { openRepository } from './repository.ts';
import { findSnapshot } from './snapshot.ts';
import { type Home, homeAt, keyOf, type Worktree, worktreesFolder } from './worktree.ts';

export async function readRecord(home: Home): Promise<Worktree | undefined> {
  const text = await readSmallFile(home.record);
  return text ? JSON.parse(text) : undefined;
}

export async function homeFor(id: string, dataDir: string): Promise<Home> {
  await mkdir(dataDir, { recursive: true });
  return homeAt(join(worktreesFolder(await realpath(dataDir)), keyOf(id)));
}

export async function alreadyMade(home: Home): Promise<Worktree | undefined> {
  const worktree = await readRecord(home);
  if (!worktree || (await entryAt(home.checkout))) return worktree;
  const wasRemoved = await findSnapshot(await openRepository(worktree.gitDir), worktree);
  return wasRemoved ? worktree : undefined;
}
