// What an erasure does with a deleted session's worktree.
import { realpath } from 'node:fs/promises';
import { entryAt, within } from '@brood/git';
import type { ServiceContext } from '@brood/service';
import { type Erasure, messageOf, OneAtATime } from '@brood/shared';
import { eraseWorktree, pruneIfDue } from './git/erase.ts';
import type { Worktree } from './git/index.ts';
import { findSnapshot } from './git/snapshot.ts';

/** Git refuses to collect a repository twice at once. */
const prunes = new OneAtATime();

/** A managed clone, or a guest's copy of a project. Commands can write in a repository that has a checkout of its own. */
async function isOwnRepository({ dataDir }: ServiceContext, { gitDir, repository }: Worktree): Promise<boolean> {
  return gitDir === repository && within(await realpath(dataDir), gitDir) !== undefined;
}

/** A failure leaves it due, for the next removal of a checkout. */
export async function pruneErased(context: ServiceContext, checkout: Worktree, erasure?: Erasure): Promise<void> {
  if (!(await isOwnRepository(context, checkout))) return;
  await prunes
    .run(checkout.gitDir, () => pruneIfDue(checkout))
    .catch(async (error) => {
      const sentence = `Erased objects stay in ${checkout.gitDir}: ${messageOf(error)}`;
      context.log.warn(sentence);
      if (erasure) await context.store.erasures.noteKept(erasure.id, sentence);
    });
}

export async function eraseCheckout(context: ServiceContext, erasure: Erasure, checkout: Worktree): Promise<void> {
  const { branch, repository } = checkout;
  const isOwn = await isOwnRepository(context, checkout);
  const keep = (sentence: string) => context.store.erasures.noteKept(erasure.id, sentence);
  if (await eraseWorktree(checkout, { isOwn }))
    await keep(`The branch ${branch} stays in ${repository}, since someone has moved it or has it checked out.`);
  if (!isOwn) await keep(`The objects of deleted branches stay in ${repository} until git gc prunes them.`);
  await pruneErased(context, checkout, erasure);
}

/** Tells whoever asked for an erasure of the work that it was not to delete. */
export async function reportKeptWork({ store }: ServiceContext, erasure: Erasure, checkout: Worktree): Promise<void> {
  const { gitDir, branch, repository } = checkout;
  if ((await entryAt(gitDir)) && (await findSnapshot({ gitDir }, checkout).catch(() => undefined)))
    await store.erasures.noteKept(erasure.id, `The work of ${branch} stays in ${repository}, with its snapshot.`);
}
