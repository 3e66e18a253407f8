import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { namesIn } from '@brood/git';
import { backoffMs, type GitRemote } from '@brood/shared';
import { remoteGit } from './remote-git.ts';

/** Another replica may be moving the same refs. */
const FETCH_ATTEMPTS = 4;
const FETCH_RETRY = { minDelayMs: 150, maxDelayMs: 1000 };
/** The children's branches are the clone's own, whatever the remote has under that name. */
const REFSPECS = ['+refs/heads/*:refs/heads/*', '^refs/heads/brood', '^refs/heads/brood/*', '+refs/tags/*:refs/tags/*'];
const FETCH = ['fetch', '--quiet', '--prune', '--no-write-fetch-head', '--no-recurse-submodules'];

/** A git that is still writing there can make this fail, which costs only space. */
const discard = (draft: string) => rm(draft, { recursive: true, force: true, maxRetries: 5 }).catch(() => {});

/** Makes the bare clone at `path`, or brings it up to date. */
export async function fetchClone(path: string, url: string, remote: GitRemote): Promise<void> {
  const git = remoteGit(`fetch ${url}`, url, remote);
  const fetchInto = async (gitDir: string) => {
    const head = /^ref: (\S+)\tHEAD$/m.exec(
      await git('--git-dir', gitDir, 'ls-remote', '--symref', '--', url, 'HEAD'),
    )?.[1];
    await git('--git-dir', gitDir, ...FETCH, '--', url, ...REFSPECS);
    if (head?.startsWith('refs/heads/')) await git('--git-dir', gitDir, 'symbolic-ref', 'HEAD', head);
  };

  for (let attempt = 1; existsSync(path); attempt++) {
    try {
      return await fetchInto(path);
    } catch (error) {
      if (attempt === FETCH_ATTEMPTS || !/cannot lock|\.lock'/.test(String(error))) throw error;
      await sleep(backoffMs(attempt, FETCH_RETRY));
    }
  }
  // The first clone is built in a draft folder and renamed into place. If another replica's gets there first, use that.
  await mkdir(dirname(path), { recursive: true });
  const draft = await mkdtemp(`${path}.draft-`);
  try {
    await git('init', '--quiet', '--bare', '--template=', draft);
    await fetchInto(draft);
    await rename(draft, path);
  } catch (error) {
    await discard(draft);
    if (!existsSync(path)) throw error;
  }
  // Every other draft, a killed replica's or a slower one's, is now of no use.
  await discardDrafts(path);
}

export async function discardDrafts(path: string): Promise<void> {
  const names = (await namesIn(dirname(path))) ?? [];
  const drafts = names.filter((name) => name.startsWith(`${basename(path)}.draft-`));
  await Promise.all(drafts.map((name) => discard(join(dirname(path), name))));
}
