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
import { DESCRIBE, pack, packInitial, receive, unpackInitial } from './git-scripts.ts';

export interface Fetched {
  changed: boolean;
  /** The worktree had been changed on our side too. This ref in it holds what the machine's work replaced. */
  displaced?: string;
}

/** Where a worktree is on a machine, which may hold several. */
export function placeOn(address: Address, { path, cwd, branch }: Pick<Checkout, 'path' | 'cwd' | 'branch'>) {
  const key = createHash('sha256').update(path).digest('hex').slice(0, 8);
  const root = posix.join(address.folder, `${posix.basename(branch)}-${key}`);
  return { root, cwd: posix.join(root, posix.relative(path, cwd)) };
}

/**
 * Puts the worktree on the machine, with its ignored files. If it is there already, later changes on our side follow
 * it, unless the machine has work that is not yet fetched: that is never overwritten.
 */
export async function sendWork(worktree: Checkout, address: Address, profile: Profile) {
  const place = placeOn(address, worktree);
  await transfer(worktree, address, profile, async (local, remote, ours, theirs) => {
    if (!theirs) {
      const packFile = await local.pack(packInitial(ours.state.objects, worktree.base, submodulesOf(worktree)));
      // Git carries no empty folder, and the working folder may be one.
      await remote.run(sh`${unpackInitial(ours.state.text, packFile.bytes)}; mkdir -p ${place.cwd}`, packFile);
    } else if (theirs.state.text !== ours.state.text) {
      if (theirs.state.text !== ours.lastSynced) return;
      await remote.run(sh`note agreed ${ours.lastSynced}`);
      await move(local, remote, ours.state, theirs.state, worktree.base);
    }
    await markSynced(local, ours);
  });
  return place;
}

/** Makes the worktree match the machine: refs, HEAD, stash, index, and every file that is not ignored, at any depth. */
export function fetchWork(worktree: Checkout, address: Address, profile: Profile): Promise<Fetched> {
  return transfer(worktree, address, profile, async (local, remote, ours, theirs) => {
    if (!theirs) return { changed: false };
    if (theirs.state.text === ours.state.text) await markSynced(local, ours);
    if ([ours.state.text, ours.lastSynced].includes(theirs.state.text)) return { changed: false };
    const displaced = await move(remote, local, theirs.state, ours.state, worktree.base);
    return { changed: true, ...(displaced && { displaced }) };
  });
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

async function move(
  from: Endpoint,
  to: Endpoint,
  next: CheckoutState,
  current: CheckoutState,
  base: string,
): Promise<string> {
  const known = [...current.objects, base];
  const packFile = await from.pack(pack(next.objects, known));
  return (await to.run(receive(next.text, next.objects, known), packFile)).toString().trim();
}

async function markSynced(local: Endpoint, { state, lastSynced }: StateReport): Promise<void> {
  if (state.text !== lastSynced) await local.run(sh`note agreed ${state.text}`);
}
