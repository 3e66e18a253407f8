// Pushes a child's branch from a managed clone, when a person asks. The credentials stay in this service.

import { findCommit } from '@brood/git';
import type { ServiceContext } from '@brood/service';
import { gitRemoteOf, messageOf, type PushReceipt, type Session } from '@brood/shared';
import type { Claim } from '@brood/store';
import { checkoutOf } from './checkouts.ts';
import { urlOfClone } from './clones.ts';
import { remoteGit } from './remote-git.ts';

async function push({ config, dataDir }: ServiceContext, session: Session): Promise<PushReceipt> {
  const checkout = checkoutOf(session);
  if (!checkout) throw new Error('The session has no worktree.');
  const { gitDir, branch, base, repository } = checkout;
  const url = await urlOfClone(dataDir, gitDir);
  if (!url) throw new Error(`Brood pushes only from its own clones. ${branch} is in ${repository}: push it with git.`);
  const remote = gitRemoteOf(config.gitHosts, url);
  if (typeof remote === 'string') throw new Error(`Cannot push to ${url}: ${remote}.`);
  if (!remote.host.allowPush) throw new Error(`Pushing to ${url} is off. Set allowPush for its host, under gitHosts.`);

  const ref = `refs/heads/${branch}`;
  const head = await findCommit({ gitDir }, ref);
  if (!head || head === base) throw new Error(`${branch} has no commits to push.`);
  // Only what this worktree pushed before may be replaced, as after a rebase. Anything else must be a fast-forward.
  const git = remoteGit(`push to ${url}`, url, remote);
  const last = session.push?.last?.head;
  const isOurs = last && (await git('--git-dir', gitDir, 'ls-remote', '--', url, ref)).startsWith(last);
  const lease = isOurs ? [`--force-with-lease=${ref}:${last}`] : [];
  await git('--git-dir', gitDir, 'push', '--quiet', '--no-verify', ...lease, '--', url, `${head}:${ref}`);
  return { url, branch, head };
}

export async function pushBranch(context: ServiceContext, sessionKey: string, claim: Claim): Promise<void> {
  const session = await context.store.records.session(sessionKey);
  const request = session?.push?.request;
  if (!request) return;
  const outcome = await push(context, session).then(
    (last) => ({ last }),
    (error) => ({ last: session.push?.last, error: messageOf(error) }),
  );
  await context.store.reviseSession(sessionKey, claim, (change, latest) => {
    // A request that came meanwhile may be for newer commits, and is queued again.
    const pending = latest.push?.request === request ? undefined : latest.push?.request;
    change.saveSession(latest, { push: { ...outcome, request: pending } });
  });
}
