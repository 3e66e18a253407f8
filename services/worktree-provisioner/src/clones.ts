// Managed clones: one bare repository for each URL, brought up to date for each new worktree, and deleted when idle.

import { createHash, randomUUID } from 'node:crypto';
import { rename, utimes } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { Batches, entryAt, hasBroodRefs, readSmallFile, realPathOf } from '@brood/git';
import { type ServiceContext, writeFileAtomically } from '@brood/service';
import { gitRemoteOf, ignoring } from '@brood/shared';
import type { Claim } from '@brood/store';
import { discardDrafts, fetchClone } from './fetch-clone.ts';
import { idleMsOf } from './worktree-status.ts';

const fetches = new Batches<undefined, void>();

const URL_FILE = 'brood-url';

const clonesFolder = (dataDir: string) => join(dataDir, 'clones');
const pathOf = (dataDir: string, name: string) => join(clonesFolder(dataDir), `${name}.git`);

/** The path of an up-to-date clone. Spawns that come together share one fetch. */
export async function cloneOf(context: ServiceContext, url: string): Promise<string> {
  const remote = gitRemoteOf(context.config.gitHosts, url);
  if (typeof remote === 'string') throw new Error(`projectGitUrl: ${remote}.`);
  const name = createHash('sha256')
    .update(url.replace(/(\.git)?\/*$/, ''))
    .digest('hex')
    .slice(0, 16);
  const path = pathOf(context.dataDir, name);
  await fetches.join(path, undefined, async () => {
    await scheduleCollection(context, name);
    await utimes(path, new Date(), new Date()).catch(ignoring('ENOENT'));
    await fetchClone(path, url, remote);
    await writeFileAtomically(join(path, URL_FILE), url);
  });
  return path;
}

/** Where a clone was last fetched from. Undefined for any other repository, whose files an agent may have written. */
export async function urlOfClone(dataDir: string, gitDir: string): Promise<string | undefined> {
  const isClone = dirname(gitDir) === (await realPathOf(clonesFolder(dataDir)));
  return isClone ? readSmallFile(join(gitDir, URL_FILE)) : undefined;
}

function scheduleCollection({ store }: ServiceContext, name: string, claim?: Claim): Promise<void> {
  return store.transact(
    async (change) =>
      change.add({
        type: 'enqueue',
        kind: 'clone',
        id: `${name} ${store.folders.dataId}`,
        at: change.now + idleMsOf(change),
      }),
    claim,
  );
}

/** Deletes a clone that has not been used for the idle time, unless a worktree or a child's work is in it. */
export async function collectClone(context: ServiceContext, name: string, claim: Claim): Promise<void> {
  const path = pathOf(context.dataDir, name);
  const found = await entryAt(path);
  if (found) {
    const isIdle = Date.now() - found.mtimeMs >= idleMsOf(context);
    if (!isIdle || (await hasBroodRefs(path))) return scheduleCollection(context, name, claim);
    const aside = `${path}.draft-${randomUUID()}`;
    await rename(path, aside);
    // A worktree may have been made since the check above.
    if (await hasBroodRefs(aside)) return rename(aside, path).then(() => scheduleCollection(context, name, claim));
  }
  await discardDrafts(path);
}
