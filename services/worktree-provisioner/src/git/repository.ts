/** The user's repository. All we ever write there is objects, and refs under `brood`. */
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Batches } from './batches.ts';
import { entryAt, namesIn, readSmallFile } from './files.ts';
import { git, type Place } from './run.ts';
import { WorktreeError } from './worktree.ts';

/** Git holds a ref's lock for milliseconds. One this old belongs to a git that was killed or is frozen. */
const STALE_LOCK_MS = 10_000;
const LOCK_POLL_MS = 20;

/** As a symlink, each of these would lead our reads and writes, or a sandbox's mount, out of the repository. */
const NEVER_LINKS = [
  ...['objects', 'objects/info', 'objects/pack', 'packed-refs'],
  ...['refs', 'refs/heads', 'refs/heads/brood', 'refs/brood', 'refs/brood/worktrees', 'refs/brood/snapshots'],
  ...['logs', 'logs/refs', 'logs/refs/heads', 'logs/refs/heads/brood'],
];

export async function openRepository(gitDir: string): Promise<Place> {
  const [folder, commonDir, alternates, ...entries] = await Promise.all([
    entryAt(gitDir),
    entryAt(join(gitDir, 'commondir')),
    entryAt(join(gitDir, 'objects/info/alternates')),
    ...NEVER_LINKS.map((name) => entryAt(join(gitDir, name))),
  ]);
  if (!folder?.isDirectory()) throw new WorktreeError(`The repository at ${gitDir} is gone.`);
  const pointer = commonDir ? 'commondir' : NEVER_LINKS.find((_, index) => entries[index]?.isSymbolicLink());
  if (pointer) throw new WorktreeError(`${join(gitDir, pointer)} points elsewhere, and Brood does not follow it.`);
  if (alternates) {
    throw new WorktreeError(
      `${gitDir} borrows objects from another repository. Run \`git repack -a -d\` there, ` +
        'then delete objects/info/alternates.',
    );
  }
  // Root acts as the repository's owner, so that it leaves no file there that the owner cannot change.
  const actsAsOwner = process.getuid?.() === 0 && folder.uid !== 0;
  return { gitDir, owner: actsAsOwner ? { uid: folder.uid, gid: folder.gid } : undefined };
}

export const objectsOf = (gitDir: string): string => join(gitDir, 'objects');

const listings = new Batches<string[], ReadonlyMap<string, string>>();

/** At least the refs that have one of these names or lie under it, each with the object it points to. */
export function readRefs(place: Place, names: string[]): Promise<ReadonlyMap<string, string>> {
  return listings.join(place.gitDir, names, async (wanted) => {
    const lines = await git(place, ['for-each-ref', '--format=%(refname) %(objectname)', ...new Set(wanted.flat())]);
    return new Map(lines.split('\n').flatMap((line) => (line ? [line.split(' ') as [string, string]] : [])));
  });
}

export async function hasBroodRefs(gitDir: string): Promise<boolean> {
  return (await git({ gitDir }, ['for-each-ref', '--count=1', 'refs/brood', 'refs/heads/brood'])) !== '';
}

export interface RefSwap {
  ref: string;
  /** `undefined`: the ref must not exist. */
  from: string | undefined;
  /** `undefined`: the ref is deleted. */
  to: string | undefined;
}

function instructionFor({ ref, from, to }: RefSwap): string {
  if (!to) return `delete ${ref} ${from}\n`;
  return from ? `update ${ref} ${to} ${from}\n` : `create ${ref} ${to}\n`;
}

const transactions = new Batches<string, boolean>();

/** Makes all the swaps, in order and deletions last, or none. False if someone else got there first: read the refs again. */
export async function swapRefs(repository: Place, swaps: RefSwap[]): Promise<boolean> {
  const changes = swaps.filter(({ from, to }) => from !== to);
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
      await Promise.all(locked.map((name) => outwait(join(repository.gitDir, `${name}.lock`))));
    } else if (!/reference already exists|but expected|unable to resolve reference '[^']*'$/.test(message)) {
      throw new WorktreeError(`Cannot write to the repository at ${repository.gitDir}: ${message}`, { cause: error });
    }
    return false;
  }
}

async function outwait(lock: string): Promise<void> {
  const started = Date.now();
  for (let held = await entryAt(lock); held; held = await entryAt(lock)) {
    if (Date.now() - Math.min(held.mtimeMs, started) > STALE_LOCK_MS) return rm(lock, { force: true });
    await sleep(LOCK_POLL_MS);
  }
}

/** Whether any of the user's checkouts is on this branch, or is rebasing or bisecting it. */
export async function isCheckedOut(repository: Place, branch: string): Promise<boolean> {
  const { gitDir } = repository;
  const listed = await git(repository, ['worktree', 'list', '--porcelain']);
  if (listed.split('\n').includes(`branch refs/heads/${branch}`)) return true;
  const linked = (await namesIn(join(gitDir, 'worktrees'))) ?? [];
  for (const folder of [gitDir, ...linked.map((name) => join(gitDir, 'worktrees', name))]) {
    for (const file of ['rebase-merge/head-name', 'rebase-apply/head-name', 'BISECT_START']) {
      const name = await readSmallFile(join(folder, file));
      if (name?.trim().replace(/^refs\/heads\//, '') === branch) return true;
    }
  }
  return false;
}
