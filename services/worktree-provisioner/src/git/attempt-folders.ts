/**
 * Calls take no lock, since its holder could die or freeze. Each attempt works in its own folder, and takes effect by
 * one rename into or out of that folder. Deleting the folder therefore both cleans up after a dead call and fences off
 * a frozen one. Nothing in such a folder is made with `recursive`, which would recreate the folder.
 */

import { randomUUID } from 'node:crypto';
import { mkdir, rename } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { entryAt, namesIn, removeFolder, WorktreeError } from '@brood/git';
import { ignoring } from '@brood/shared';
import type { WorktreePaths } from './worktree.ts';

type Kind = 'create' | 'read' | 'remove' | 'restore' | 'trash';

const attemptsFolder = (paths: WorktreePaths) => join(dirname(paths.folder), '.attempts');
const prefixOf = (paths: WorktreePaths, kind: Kind) => `${basename(paths.folder)}.${kind}.`;
const newAttempt = (paths: WorktreePaths, kind: Kind) =>
  join(attemptsFolder(paths), prefixOf(paths, kind) + randomUUID());

export async function inAttempt<T>(
  paths: WorktreePaths,
  kind: Kind,
  work: (attempt: string) => Promise<T>,
): Promise<T> {
  const attempt = newAttempt(paths, kind);
  await mkdir(attempt, { recursive: true });
  try {
    return await work(attempt);
  } catch (cause) {
    if (await entryAt(attempt)) throw cause;
    throw new WorktreeError('A later call on the same worktree overtook this one.', { cause });
  } finally {
    await removeFolder(attempt);
  }
}

/** Deletes the folders of the worktree's attempts of these kinds, which makes any that still run fail. */
export async function abortAttempts(paths: WorktreePaths, ...kinds: Kind[]): Promise<void> {
  const folder = attemptsFolder(paths);
  const prefixes = [...kinds, 'trash' as const].map((kind) => prefixOf(paths, kind));
  for (const name of (await namesIn(folder)) ?? []) {
    if (!prefixes.some((prefix) => name.startsWith(prefix))) continue;
    const trash = newAttempt(paths, 'trash');
    await rename(join(folder, name), trash).catch(ignoring('ENOENT'));
    await removeFolder(trash);
  }
}
