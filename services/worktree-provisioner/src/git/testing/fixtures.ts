import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { temporaryRepository } from '../../../../../packages/git/src/testing/repositories.ts';
import { sh } from '../../../../../test/support/shell.ts';
import { type CreateRequest, createWorktree } from '../index.ts';

export { BUSY_CHILD, contentsOf, initRepository } from '../../../../../packages/git/src/testing/repositories.ts';
export { sh };

export function project(initFlags = '') {
  const { root, repo, dataDir } = temporaryRepository(initFlags);
  const request = { id: 'run:1', source: repo, name: 'task', dataDir };
  return {
    root,
    repo,
    dataDir,
    request,
    create: (changes: Partial<CreateRequest> = {}) => createWorktree({ ...request, ...changes }),
    branches: () => sh(repo, 'git for-each-ref --format="%(refname:short)" refs/heads').split('\n'),
    /** Locks in the repository, and unfinished work in the data folder. */
    leftoverFiles: () => [
      ...sh(repo, 'find .git -name "*.lock"').split('\n').filter(Boolean),
      ...readdirSync(join(dataDir, 'worktrees/.attempts')),
    ],
  };
}

/** Makes a commit and prints its id. */
export const COMMIT = 'echo more >> a.txt; git commit -qam more; git rev-parse HEAD';

/** All that a child could notice about its checkout. */
export const stateOf = (checkout: string): string =>
  sh(
    checkout,
    `git status --porcelain=v2 --branch; git for-each-ref; git stash list --format='%H %gs'; git diff --cached
    git rev-list --objects --all; find . -name .git -prune -o -type f -exec cksum {} + | sort
    find . -name .git -prune -o -perm -100 -print | sort`,
  );
