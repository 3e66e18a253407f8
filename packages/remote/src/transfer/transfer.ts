/**
 * Moves work between a managed worktree and a machine. Either call may be interrupted at any point and repeated. Each
 * compares the two checkouts with the state that they last exchanged, and sends only the objects that are missing.
 */
import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import type { Address, Checkout, Profile } from '@brood/shared';
import { RemoteConnection } from '../connection/connection.ts';
import { sh } from '../connection/script.ts';
import { type CheckoutState, parseStateReport, type StateReport } from './checkout-state.ts';
import { type Endpoint, withEndpoints } from './endpoints.ts';
import { DESCRIBE, listDifferences, NOTE_DISABLED, pack, packInitial, receive, unpackInitial } from './git-scripts.ts';
import { findHiddenSecrets, moveAside } from './secrets-in-the-way.ts';

export interface Fetched {
  changed: boolean;
  /** The worktree had been changed on our side too. This ref in it holds what the machine's work replaced. */
  displaced?: string;
  /** The folder in the worktree that now has the secret files whose place the machine's work took. */
  secretsMovedTo?: string;
}

/** Where a worktree is on a machine, which may hold several. */
export function placeOn(address: Address, { path, cwd, branch }: Pick<Checkout, 'path' | 'cwd' | 'branch'>) {
  const key = createHash('sha256').update(path).digest('hex').slice(0, 8);
  const root = posix.join(address.folder, `${posix.basename(branch)}-${key}`);
  return { root, cwd: posix.join(root, posix.relative(path, cwd)) };
}

/**
 * Puts the worktree on the machine, with its ignored files but no hidden secret ones. If it is there already, later
 * changes on our side follow it, unless the machine has work that is not yet fetched: that is never overwritten.
 */
export async function sendWork(worktree: Checkout, address: Address, profile: Profile) {
  const place = placeOn(address, worktree);
  await transfer(worktree, address, profile, async (local, remote, ours, theirs) => {
    if (!theirs) {
      const packFile = await local.pack(packInitial(ours.state.objects, worktree.base, submodulesOf(worktree)));
      // Git carries no empty folder, and the working folder may be one.
      await remote.run(sh`${unpackInitial(ours.state.text, packFile.bytes)}; mkdir -p ${place.cwd}`, packFile);
    } else if (theirs.state.text !== ours.state.text) {
      if (ours.isUntouched || theirs.state.text !== ours.lastSynced) return;
      await remote.run(sh`note agreed ${ours.lastSynced}`);
      const { packFile, script } = await packChanges(local, ours.state, theirs.state, worktree.base);
      await remote.run(script, packFile);
    }
    await markSynced(local, ours);
  });
  return place;
}

/** Makes the worktree match the machine: refs, HEAD, stash, index, and every file that is not ignored, at any depth. */
export async function fetchWork(worktree: Checkout, address: Address, profile: Profile): Promise<Fetched> {
  const fetched = await transfer<Fetched>(worktree, address, profile, async (local, remote, ours, theirs) => {
    if (!theirs) return { changed: false };
    if (theirs.state.text === ours.state.text) await markSynced(local, ours);
    if ([ours.state.text, ours.lastSynced].includes(theirs.state.text)) return { changed: false };
    const { packFile, script } = await packChanges(remote, theirs.state, ours.state, worktree.base);
    const hidden = await findHiddenSecrets(worktree);
    if (hidden.length > 0) {
      const names = await local.run(listDifferences(ours.state.text, theirs.state.text), packFile);
      const secretsMovedTo = await moveAside(worktree.path, hidden, names.toString().split('\0').slice(0, -1));
      if (secretsMovedTo) return { changed: false, secretsMovedTo };
    }
    const displaced = (await local.run(script, packFile)).toString().trim();
    if (theirs.state.hasFolders) await local.run(NOTE_DISABLED);
    return { changed: true, ...(displaced && { displaced }) };
  });
  // With a new sandbox, since one that has hidden a file never takes another at its path for the child's.
  return fetched.secretsMovedTo ? { ...fetched, ...(await fetchWork(worktree, address, profile)) } : fetched;
}

/** The outermost ones, which hold the others. */
function submodulesOf({ submodules = [] }: Checkout): string[] {
  const paths = submodules.map(({ path }) => path);
  return paths.filter((path) => !paths.some((outer) => path.startsWith(`${outer}/`)));
}

function transfer<T>(
  worktree: Checkout,
  address: Address,
  profile: Profile,
  job: (local: Endpoint, remote: Endpoint, ours: StateReport, theirs: StateReport | undefined) => Promise<T>,
): Promise<T> {
  const { root } = placeOn(address, worktree);
  const target = { connection: new RemoteConnection(address, profile), root, stateDir: `${root}.brood` };
  return withEndpoints(worktree, target, async (local, remote) => {
    const [ours, theirs] = await Promise.all([
      local.run(DESCRIBE),
      remote.run(sh`[ -f "$own/planted" ] || exit 0; ${DESCRIBE}`),
    ]);
    return job(local, remote, parseStateReport(ours), theirs.length > 0 ? parseStateReport(theirs) : undefined);
  });
}

/** What the other side needs to get from `current` to `next`: a script, and the pack that it reads. */
async function packChanges(from: Endpoint, next: CheckoutState, current: CheckoutState, base: string) {
  const known = [...current.objects, base];
  return { packFile: await from.pack(pack(next.objects, known)), script: receive(next.text, next.objects, known) };
}

async function markSynced(local: Endpoint, { state, lastSynced }: StateReport): Promise<void> {
  if (state.text !== lastSynced) await local.run(sh`rm -f "$own/disabled"; note agreed ${state.text}`);
}
