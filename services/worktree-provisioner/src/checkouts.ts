import type { ServiceContext } from '@brood/service';
import { createdWorktree, messageOf, type Session } from '@brood/shared';
import type { Worktree } from './git/index.ts';

/** The git code is loaded with the first worktree, so that a Brood without any starts sooner. */
export const loadGit = () => import('./git/index.ts');

/** A session stores the whole `Worktree` record, of which the other services know only a part. */
export const checkoutOf = (session: Session | undefined): Worktree | undefined =>
  createdWorktree(session)?.checkout as Worktree | undefined;

/** Deletes a removed checkout's refs and record. A git error must not block the deletion of a session. */
export async function purgeCheckout({ log }: ServiceContext, checkout: Worktree): Promise<void> {
  const { path } = checkout;
  await (await loadGit())
    .purgeWorktree(checkout)
    .catch((error) => log.warn({ path }, `a worktree's refs stay: ${messageOf(error)}`));
}
