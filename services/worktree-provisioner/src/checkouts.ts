import { rm } from 'node:fs/promises';
import { diffFile, type ServiceContext } from '@brood/service';
import { messageOf, type Session } from '@brood/shared';
import type { Worktree } from './git/index.ts';

/** The git layer is loaded with the first worktree, so that a Brood without any starts sooner. */
export const gitLayer = () => import('./git/index.ts');

/** A session stores the git layer's whole record, of which the other services know only a part. */
export const checkoutOf = (session: Session | undefined): Worktree | undefined =>
  session?.worktree && 'checkout' in session.worktree ? (session.worktree.checkout as Worktree) : undefined;

/** Deletes what is kept about a removed checkout. A repository that refuses must not hold up the deletion of a session. */
export async function forgetCheckout({ dataDir, log }: ServiceContext, checkout: Worktree): Promise<void> {
  const { path } = checkout;
  await (await gitLayer())
    .forgetWorktree(checkout)
    .catch((error) => log.warn({ path }, `a worktree's refs stay: ${messageOf(error)}`));
  await rm(diffFile(dataDir, path), { force: true });
}
