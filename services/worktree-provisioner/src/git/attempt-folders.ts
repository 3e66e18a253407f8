/**
 * Calls take no lock, since its holder could die or freeze. Each works in a folder of its own, and takes effect by
 * one rename into or out of that folder. Taking the folder away therefore both cleans up after a dead call and
 * fences off a frozen one. Nothing in such a folder is made with `recursive`, which would bring the folder back.
 */

import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdir, rename, rm } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { ignoring } from '@brood/shared';
import { entryAt, namesIn } from './files.ts';
import { type Home, WorktreeError } from './worktree.ts';

type Kind = 'create' | 'read' | 'remove' | 'restore' | 'trash';

const attemptsFolder = (home: Home) => join(dirname(home.folder), '.attempts');
const prefixOf = (home: Home, kind: Kind) => `${basename(home.folder)}.${kind}.`;
const newAttempt = (home: Home, kind: Kind) => join(attemptsFolder(home), prefixOf(home, kind) + randomUUID());

export async function inAttempt<T>(home: Home, kind: Kind, work: (attempt: string) => Promise<T>): Promise<T> {
  const attempt = newAttempt(home, kind);
  await mkdir(attempt, { recursive: true });
  try {
    return await work(attempt);
  } catch (cause) {
    if (await entryAt(attempt)) throw cause;
    throw new WorktreeError('A later call on the same worktree overtook this one.', { cause });
  } finally {
    await erase(attempt);
  }
}

/** Ends the worktree's attempts of these kinds, dead or alive. */
export async function sweep(home: Home, ...kinds: Kind[]): Promise<void> {
  const folder = attemptsFolder(home);
  const prefixes = [...kinds, 'trash' as const].map((kind) => prefixOf(home, kind));
  for (const name of (await namesIn(folder)) ?? []) {
    if (!prefixes.some((prefix) => name.startsWith(prefix))) continue;
    const trash = newAttempt(home, 'trash');
    await rename(join(folder, name), trash).catch(ignoring('ENOENT'));
    await erase(trash);
  }
}

async function erase(folder: string): Promise<void> {
  // The retries outlast a git that is still writing there.
  const remove = () => rm(folder, { recursive: true, force: true, maxRetries: 10 });
  await remove().catch(async () => {
    // Some tools, such as Go's module cache, leave read-only folders.
    await promisify(execFile)('chmod', ['-R', 'u+rwx', folder]).catch(() => {});
    await remove();
  });
}
