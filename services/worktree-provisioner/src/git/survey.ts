/** Finds what a commit needs beyond its own objects: submodules, and files in Git LFS. Nothing is ever fetched. */
import { join } from 'node:path';
import { realPathOf } from './files.ts';
import { gitDirOf } from './locate.ts';
import { openRepository } from './repository.ts';
import { findCommit, gitShared } from './run.ts';
import { listSome, type Submodule, type Worktree } from './worktree.ts';

const SUBMODULE = /(?:^|\0)160000 commit (\w+)\t([^\0]+)/g;
const ATTRIBUTES = / blob (\w+)\t(?:[^\0]*\/)?\.gitattributes\0/g;

/** `shortfall` says what a checkout of the commit will lack, and why. */
export async function survey(
  source: Pick<Worktree, 'gitDir' | 'origin'>,
  commit: string,
): Promise<Pick<Worktree, 'submodules' | 'shortfall'>> {
  const submodules: Submodule[] = [];
  const unfetched: string[] = [];
  let usesLfs = false;

  async function visit({ path: folder, gitDir, commit }: Submodule): Promise<void> {
    const listing = await gitShared({ gitDir }, ['ls-tree', '-r', '-z', commit]);
    usesLfs ||= await namesLfs(gitDir, listing);
    for (const [, pinned = '', name = ''] of listing.matchAll(SUBMODULE)) {
      const path = join(folder, name);
      const lender = await lenderOf(source.origin, path, pinned);
      if (!lender) {
        unfetched.push(path);
        continue;
      }
      const submodule = { path, gitDir: lender, commit: pinned };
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

async function namesLfs(gitDir: string, listing: string): Promise<boolean> {
  const input = [...listing.matchAll(ATTRIBUTES)].map(([, blob]) => `${blob}\n`).join('');
  return (
    input !== '' && /^[^#\n]*\sfilter=lfs\b/m.test(await gitShared({ gitDir }, ['cat-file', '--batch'], { input }))
  );
}

/** The git directory of the submodule that the user has at `path`, if it has the commit and leads nowhere else. */
async function lenderOf(origin: string, path: string, commit: string): Promise<string | undefined> {
  const top = `${origin}/${path}`;
  if ((await realPathOf(top)) !== top) return undefined;
  try {
    const gitDir = await gitDirOf(top);
    return gitDir && (await findCommit(await openRepository(gitDir), commit)) && gitDir;
  } catch {
    return undefined;
  }
}
