/** Reads and moves refs in the user's repository, where the user's git and other replicas move them too. */
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Batches } from './batches.ts';
import { WorktreeError } from './errors.ts';
import { entryAt } from './files.ts';
import { type GitLocation, git } from './run-git.ts';

/** Git holds a ref's lock for milliseconds. One this old belongs to a git that was killed or is frozen. */
const STALE_LOCK_MS = 10_000;
const LOCK_POLL_MS = 20;
/** A round is lost only when another call moves the same refs meanwhile, so even two in a row are rare. */
const MAX_ROUNDS = 10;

const listings = new Batches<string[], ReadonlyMap<string, string>>();

/** At least the refs that have one of these names or lie under it, each with the object it points to. */
export function readRefs(location: GitLocation, names: string[]): Promise<ReadonlyMap<string, string>> {
  return listings.join(location.gitDir, names, async (wanted) => {
    const lines = await git(location, ['for-each-ref', '--format=%(refname) %(objectname)', ...new Set(wanted.flat())]);
    return new Map(lines.split('\n').flatMap((line) => (line ? [line.split(' ') as [string, string]] : [])));
  });
}

export async function hasBroodRefs(gitDir: string): Promise<boolean> {
  return (await git({ gitDir }, ['for-each-ref', '--count=1', 'refs/brood', 'refs/heads/brood'])) !== '';
}

export interface RefUpdate {
  ref: string;
  /** `undefined`: the ref must not exist. */
  from: string | undefined;
  /** `undefined`: the ref is deleted. */
  to: string | undefined;
}

function instructionFor({ ref, from, to }: RefUpdate): string {
  if (!to) return `delete ${ref} ${from}\n`;
  return from ? `update ${ref} ${to} ${from}\n` : `create ${ref} ${to}\n`;
}

const transactions = new Batches<string, boolean>();

/**
 * Compare-and-swap: applies all the updates, in order and deletions last, or none. Returns false if a ref has changed,
 * and the caller must read the refs again.
 */
export async function updateRefs(repository: GitLocation, updates: RefUpdate[]): Promise<boolean> {
  const changes = updates.filter(({ from, to }) => from !== to);
  if (changes.length === 0) return true;
  const own = changes.map(instructionFor).join('');
  const transact = (inputs: string[]) =>
    git(repository, ['update-ref', '-m', 'brood', '--no-deref', '--stdin'], { input: inputs.join('') });
  try {
    const together = await transactions.join(JSON.stringify(repository), own, (inputs) =>
      transact(inputs).then(
        () => true,
        (error) => (inputs.length > 1 ? false : Promise.reject(error)),
      ),
    );
    // One caller's conflict fails the whole batch, so each then tries alone.
    if (!together) await transact([own]);
    return true;
  } catch (error) {
    const { message } = error as Error;
    if (/\.lock': File exists/.test(message)) {
      // A deletion also takes the lock on the packed refs.
      const locked = message.includes('packed-refs.lock') ? ['packed-refs'] : changes.map(({ ref }) => ref);
      await Promise.all(locked.map((name) => waitForLock(join(repository.gitDir, `${name}.lock`))));
    } else if (!/reference already exists|but expected|unable to resolve reference '[^']*'$/.test(message)) {
      throw new WorktreeError(`Cannot write to the repository at ${repository.gitDir}: ${message}`, { cause: error });
    }
    return false;
  }
}

export async function waitForLock(lock: string): Promise<void> {
  const started = Date.now();
  for (let held = await entryAt(lock); held; held = await entryAt(lock)) {
    if (Date.now() - Math.min(held.mtimeMs, started) > STALE_LOCK_MS) return rm(lock, { force: true });
    await sleep(LOCK_POLL_MS);
  }
}

/** Repeats a round of "read the refs, decide, update them" until it returns a result. */
export async function retryOnConflict<T>(round: () => Promise<T | undefined>): Promise<T> {
  for (let count = 0; count < MAX_ROUNDS; count++) {
    const result = await round();
    if (result !== undefined) return result;
  }
  throw new WorktreeError(`The worktree's refs were changed by someone else ${MAX_ROUNDS} times in a row.`);
}
