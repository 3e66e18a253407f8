/** Finds what a commit needs beyond its own objects: submodules, and files in Git LFS. Nothing is ever fetched. */
import { join } from 'node:path';
import { findCommit, git, gitDirOf, listSome, openRepository, realPathOf } from '@brood/git';
import { guestSubmodule } from './guest-repository.ts';
import type { Submodule, Worktree } from './worktree.ts';

const SUBMODULE = /(?:^|\0)160000 commit (\w+)\t([^\0]+)/g;
const ATTRIBUTES = / blob (\w+)\t(?:[^\0]*\/)?\.gitattributes\0/g;

/** Room for the bases of a busy hour, with their submodules. */
const MAX_CACHED_COMMITS = 256;

/** Keyed by commit, whose content never changes. */
const cache = new Map<string, ReturnType<typeof readDependencies>>();

/** `shortfall` says what a checkout of the commit will lack, and why. */
export async function findSubmodulesAndLfs(
  source: Pick<Worktree, 'gitDir' | 'origin'>,
  commit: string,
  guestFolder?: string,
): Promise<Pick<Worktree, 'submodules' | 'shortfall'>> {
  const submodules: Submodule[] = [];
  const unfetched: string[] = [];
  let usesLfs = false;

  async function visit({ path: folder, gitDir, commit }: Submodule): Promise<void> {
    const dependencies = await cachedDependencies(gitDir, commit);
    usesLfs ||= dependencies.lfs;
    for (const { name, pinned } of dependencies.submodules) {
      const path = join(folder, name);
      const found = await findSubmoduleGitDir(source.origin, path, pinned);
      // A sandbox can read every object of the repository that it borrows from.
      const sourceGitDir = found && guestFolder ? await guestSubmodule(found, pinned, guestFolder) : found;
      if (!sourceGitDir) {
        unfetched.push(path);
        continue;
      }
      const submodule = { path, gitDir: sourceGitDir, commit: pinned };
      submodules.push(submodule);
      await visit(submodule);
    }
  }

  await visit({ path: '', gitDir: source.gitDir, commit });
  const shortfall = [
    unfetched.length > 0 &&
      `These submodules were left empty, because ${source.origin} does not have their commits: ${listSome(unfetched)}. ` +
        'Running `git submodule update --init --recursive` there fills them in later worktrees.',
    usesLfs && 'Files that are kept in Git LFS were checked out as their pointers, because Brood runs no git filter.',
  ].filter(Boolean);
  return {
    ...(submodules.length > 0 && { submodules }),
    ...(shortfall.length > 0 && { shortfall: shortfall.join(' ') }),
  };
}

async function cachedDependencies(gitDir: string, commit: string) {
  const key = `${commit} ${gitDir}`;
  if (cache.size >= MAX_CACHED_COMMITS) cache.clear();
  const reading = cache.get(key) ?? readDependencies(gitDir, commit);
  cache.set(key, reading);
  return reading.catch((error) => {
    cache.delete(key);
    throw error;
  });
}

async function readDependencies(gitDir: string, commit: string) {
  const listing = await git({ gitDir }, ['ls-tree', '-r', '-z', commit]);
  const input = [...listing.matchAll(ATTRIBUTES)].map(([, blob]) => `${blob}\n`).join('');
  const read = (names: string) => git({ gitDir }, ['cat-file', '--batch'], { input: names });
  // A partial clone lacks those outside its sparse checkout.
  const attributes = input && (await read(input).catch(() => read(`${commit}:.gitattributes\n`).catch(() => '')));
  const submodules = [...listing.matchAll(SUBMODULE)].map(([, pinned = '', name = '']) => ({ name, pinned }));
  // A slice of a string keeps all of it in memory, and a clone does not.
  return { submodules: structuredClone(submodules), lfs: /^[^#\n]*\sfilter=lfs\b/m.test(attributes) };
}

/** The git directory of the submodule that the user has at `path`, if it has the commit and leads nowhere else. */
async function findSubmoduleGitDir(origin: string, path: string, commit: string): Promise<string | undefined> {
  const top = `${origin}/${path}`;
  if ((await realPathOf(top)) !== top) return undefined;
  try {
    const gitDir = await gitDirOf(top);
    return gitDir && (await findCommit(await openRepository(gitDir), commit)) && gitDir;
  } catch {
    return undefined;
  }
}
