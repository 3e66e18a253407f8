/**
 * Moves work between a managed worktree and a machine. Either call may be cut at any point and repeated. Each
 * compares the two checkouts with the state that they last exchanged, and sends only the objects that are missing.
 */
import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import type { Address, Checkout, Profile } from '@brood/shared';
import { Link } from '../connection/connection.ts';
import { sh } from '../connection/script.ts';
import { type Description, parseDescription, type State } from './checkout-state.ts';
import { type Side, withSides } from './endpoints.ts';
import { DESCRIBE, pack, plant, receive, seed } from './git-scripts.ts';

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
  await transfer(worktree, address, profile, async (here, there, ours, theirs) => {
    if (!theirs) {
      const parcel = await here.pack(seed(ours.state.objects, worktree.base, submodulesOf(worktree)));
      // Git carries no empty folder, and the working folder may be one.
      await there.run(sh`${plant(ours.state.text, parcel.bytes)}; mkdir -p ${place.cwd}`, parcel);
    } else if (theirs.state.text !== ours.state.text) {
      if (theirs.state.text !== ours.agreed) return;
      await there.run(sh`note agreed ${ours.agreed}`);
      await move(here, there, ours.state, theirs.state, worktree.base);
    }
    await agree(here, ours);
  });
  return place;
}

/** Makes the worktree match the machine: refs, HEAD, stash, index, and every file that is not ignored, at any depth. */
export function fetchWork(worktree: Checkout, address: Address, profile: Profile): Promise<Fetched> {
  return transfer(worktree, address, profile, async (here, there, ours, theirs) => {
    if (!theirs) return { changed: false };
    if (theirs.state.text === ours.state.text) await agree(here, ours);
    if ([ours.state.text, ours.agreed].includes(theirs.state.text)) return { changed: false };
    const displaced = await move(there, here, theirs.state, ours.state, worktree.base);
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
  job: (here: Side, there: Side, ours: Description, theirs: Description | undefined) => Promise<T>,
): Promise<T> {
  const { root } = placeOn(address, worktree);
  const far = { link: new Link(address, profile), root, own: `${root}.brood` };
  return withSides(worktree, far, async (here, there) => {
    const [ours, theirs] = await Promise.all([
      here.run(DESCRIBE),
      there.run(sh`[ -f "$own/planted" ] || exit 0; ${DESCRIBE}`),
    ]);
    return job(here, there, parseDescription(ours), theirs.length > 0 ? parseDescription(theirs) : undefined);
  });
}

async function move(from: Side, to: Side, next: State, current: State, base: string): Promise<string> {
  const known = [...current.objects, base];
  const parcel = await from.pack(pack(next.objects, known));
  return (await to.run(receive(next.text, next.objects, known), parcel)).toString().trim();
}

async function agree(here: Side, { state, agreed }: Description): Promise<void> {
  if (state.text !== agreed) await here.run(sh`note agreed ${state.text}`);
}
