import { dirname, join } from 'node:path';
import { keyOf } from '@brood/git';
import type { SecretOptions } from '@brood/machines';

/** A managed checkout. Plain JSON, and the same for the whole life of the worktree. */
export interface Worktree {
  id: string;
  /** The name that was asked for, with a suffix if it was in use. */
  name: string;
  branch: string;
  /** The commit that the work started from. */
  base: string;
  path: string;
  /** `path`, or the folder in it that matches the source folder. */
  cwd: string;
  /** The user's repository, which holds the branch and the snapshot. */
  repository: string;
  /** That repository's git directory, shared by its linked worktrees. */
  gitDir: string;
  /** The user's checkout that `.worktreeinclude` copies from. */
  origin: string;
  /** The guest that it is for. */
  guestId?: string;
  /** Where `gitDir` is a guest's copy, the original, which has the hooks and ignore rules. */
  projectGitDir?: string;
  /** What a sandbox must mount, each at its own path, for git to work in the checkout. */
  readable: string[];
  writable: string[];
  /** Those that were checked out, each before the ones inside it. */
  submodules?: Submodule[];
  /** Whether it was last given the source's installed packages. */
  hasDependencies?: boolean;
  /** The secret files of `.worktreeinclude` that it was last refused. */
  withheld?: string[];
  /** Set if its child is sandboxed or placed. The secret files that are hidden from it are not its work. */
  secrets?: SecretOptions;
  /** What the checkout lacks, and why. */
  shortfall?: string;
  /** What became of the uncommitted changes of the checkout that it was made from. */
  note?: string;
  /** Its child works on a copy, on another machine. */
  isPlaced?: true;
}

export interface Submodule {
  /** From the top of the checkout. */
  path: string;
  /** The submodule's git directory in the user's checkout, whose objects it borrows. */
  gitDir: string;
  commit: string;
}

/** The person's own checkout and repository, whose settings a worktree takes. */
export const projectOf = ({
  gitDir,
  projectGitDir,
  origin,
}: Pick<Worktree, 'gitDir' | 'projectGitDir' | 'origin'>) => ({
  gitDir: projectGitDir ?? gitDir,
  origin,
});

export const worktreesFolder = (dataDir: string): string => join(dataDir, 'worktrees');

/** The paths in a worktree's folder. The child can see only `checkout`. */
export function pathsAt(folder: string) {
  return {
    folder,
    checkout: join(folder, 'checkout'),
    record: join(folder, 'worktree.json'),
    /** A link to the git directory in which a name is claimed, made first so that the claim can always be undone. */
    claimedIn: join(folder, 'claimed-in'),
    /** The index as it was checked out. Unlike the child's, it can be trusted about which files are unchanged. */
    index: join(folder, 'index'),
    exclude: join(folder, 'exclude'),
    /** Which of the checkout's refs are copies of the user's. */
    sourceRefs: join(folder, 'source-refs'),
  };
}
export type WorktreePaths = ReturnType<typeof pathsAt>;

export const pathsOf = (worktree: Worktree): WorktreePaths => pathsAt(dirname(worktree.path));

/** A worktree's refs in the user's repository. While it is removed, the snapshot stands for all under `allClaims`. */
export function refsOf({ id, name }: Pick<Worktree, 'id' | 'name'>) {
  const allClaims = `refs/brood/worktrees/${name}`;
  const claim = `${allClaims}/${keyOf(id)}`;
  return {
    allClaims,
    branch: `refs/heads/brood/${name}`,
    /** Records which worktree owns the name, and protects the objects that the checkout borrows from `git gc`. */
    base: `${claim}/base`,
    /** The commit that Brood last set the branch to. If it is elsewhere, the user has moved it. */
    synced: `${claim}/synced`,
    /** The child's latest commit, even when the branch may not move. */
    head: `${claim}/head`,
    snapshot: `refs/brood/snapshots/${name}`,
  };
}
