// The secret files that `.worktreeinclude` names. Agents can write that file, so the configuration must name them too.
import { rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { gitList, nameAsText, realPathOf } from '@brood/git';
import { isSecretFile, namedBy } from '@brood/machines';
import { pathsOf, type Worktree } from './git/worktree.ts';
import { copyOne, listIncluded } from './git/worktree-include.ts';

/** Copies in those that are named, for as long as `setUp` takes if only for that. Returns the names of the others. */
export async function withIncludedSecrets(
  worktree: Worktree,
  named: { forRuns: string[]; forSetup: string[] },
  setUp: () => Promise<void>,
): Promise<string[]> {
  const { origin, path } = worktree;
  const secrets = await untrackedAmong(
    worktree,
    (await listIncluded(origin)).filter((name) => isSecretFile(origin, name)),
  );
  const [isForRuns, isForSetup] = [namedBy(named.forRuns), namedBy(named.forSetup)];
  for (const name of secrets) if (isForRuns(name) || isForSetup(name)) await copyOne(origin, path, name);
  try {
    await setUp();
  } finally {
    for (const name of secrets.filter((one) => isForSetup(one) && !isForRuns(one))) {
      const folder = dirname(join(path, name));
      if ((await realPathOf(folder)) === folder) await rm(join(path, name), { force: true });
    }
  }
  return secrets.filter((name) => !isForRuns(name) && !isForSetup(name));
}

/** The base may have a file of the same name, which is the child's. */
async function untrackedAmong(worktree: Worktree, names: string[]): Promise<string[]> {
  if (names.length === 0) return [];
  const tracked = new Set(
    await gitList({ gitDir: worktree.gitDir, indexFile: pathsOf(worktree).index }, ['ls-files', '-z']),
  );
  return names.filter((name) => !tracked.has(name)).map(nameAsText);
}
