/** Merges children's branches into a person's checkout, at their command and with their git settings, but no hook. */
import { WorktreeError } from './errors.ts';
import { nameAsText } from './files.ts';
import { BROOD_IDENTITY, findCommit, type GitLocation, git, gitLine } from './run-git.ts';

export type MergeOutcome =
  | { status: 'merged'; commit: string }
  | { status: 'already-merged' }
  | { status: 'conflict'; files: string[] }
  /** Git would not update the checkout, as when that would overwrite uncommitted work. */
  | { status: 'blocked'; reason: string; files: string[] };

interface MergeOptions {
  dryRun?: boolean;
  /** Awaited before the checkout is touched, and not called if there is nothing to merge. */
  beforeChange?(): Promise<void>;
}

const BRANCHES = 'refs/heads/';

export class UserCheckout {
  readonly #git: GitLocation;
  /** In a dry run, where HEAD would be by now. */
  #pretendedHead: string | undefined;

  private constructor(location: GitLocation) {
    this.#git = location;
  }

  /** Undefined if the folder is in no checkout. */
  static async open(folder: string): Promise<UserCheckout | undefined> {
    const here = { gitDir: folder, workTree: folder, asUser: true };
    const top = await git(here, ['rev-parse', '--show-toplevel']).catch((error: Error) => {
      if (!error.message.includes('not a git repository')) throw error;
    });
    if (!top) return undefined;
    const location = { ...here, workTree: top.slice(0, -1) };
    const hasIdentity = await git(location, ['var', 'GIT_COMMITTER_IDENT']).catch(() => false);
    const config = hasIdentity ? [] : [`user.name=${BROOD_IDENTITY.name}`, `user.email=${BROOD_IDENTITY.email}`];
    return new UserCheckout({ ...location, config });
  }

  commitOf(revision: string): Promise<string | undefined> {
    return findCommit(this.#git, revision);
  }

  tipOf(branch: string): Promise<string | undefined> {
    return this.commitOf(BRANCHES + branch);
  }

  /** Brings in a branch's commits from a guest's repository, under no name. False if it is of another project. */
  async fetch(repository: string, branch: string, commit: string): Promise<boolean> {
    const flags = ['--quiet', '--no-tags', '--no-write-fetch-head', '--no-recurse-submodules', '--no-auto-gc'];
    await git(this.#git, ['fetch', ...flags, '--', repository, BRANCHES + branch]);
    return (await gitLine(this.#git, ['merge-base', await this.#head(), commit], { mayFindNothing: true })) !== '';
  }

  /** Children's branches, oldest first. */
  async branches(which: 'merged' | 'no-merged'): Promise<string[]> {
    const filter = [`--${which}=${await this.#head()}`, '--sort=committerdate', `${BRANCHES}brood/`];
    const lines = (await git(this.#git, ['for-each-ref', '--format=%(HEAD)%(refname)', ...filter])).split('\n');
    // The current branch is marked with a star.
    return lines.filter((line) => line.startsWith(' ')).map((line) => line.slice(` ${BRANCHES}`.length));
  }

  /** Whether the history of `tip`, by default HEAD, has this commit. */
  async contains(commit: string, tip?: string): Promise<boolean> {
    const found = await this.commitOf(commit);
    return found !== undefined && this.#isAncestor(found, tip ?? (await this.#head()));
  }

  /** Git refuses if the branch is not merged, or is checked out anywhere. */
  async deleteMergedBranch(branch: string): Promise<void> {
    await git(this.#git, ['branch', '--quiet', '--delete', '--', branch]);
  }

  /** The merge is made in memory, and the checkout only ever fast-forwards to it. So it is never left half merged. */
  async merge(branch: string, tip: string, { dryRun = false, beforeChange }: MergeOptions = {}): Promise<MergeOutcome> {
    const head = await this.#head();
    if (await this.#isAncestor(tip, head)) return { status: 'already-merged' };
    let commit = tip;
    if (!(await this.#isAncestor(head, tip))) {
      const args = ['merge-tree', '--write-tree', '-z', '--name-only', head, tip];
      const output = await git(this.#git, args, { encoding: 'latin1', mayFindNothing: true });
      // The tree comes first. Only a conflict adds to it: its files, an empty entry, and messages.
      const [tree = '', ...rest] = output.split('\0').slice(0, -1);
      if (rest.length > 0) return { status: 'conflict', files: rest.slice(0, rest.indexOf('')).map(nameAsText) };
      const signs = await gitLine(this.#git, ['config', '--type=bool', '--default=false', 'commit.gpgSign']);
      const flags = [
        '-p',
        head,
        '-p',
        tip,
        '-m',
        `Merge branch '${branch}'`,
        ...(signs === 'true' && !dryRun ? ['-S'] : []),
      ];
      commit = await gitLine(this.#git, ['commit-tree', ...flags, tree]);
    }
    if (dryRun) this.#pretendedHead = commit;
    else await beforeChange?.();
    return (dryRun ? undefined : await this.#fastForward(commit)) ?? { status: 'merged', commit };
  }

  async #fastForward(commit: string): Promise<MergeOutcome | undefined> {
    // By default git overwrites ignored files, and a person's settings may have it stash or squash.
    const flags = ['--quiet', '--ff-only', '--no-overwrite-ignore', '--no-autostash', '--no-squash', '--commit'];
    const location = { ...this.#git, config: ['core.quotePath=false', 'submodule.recurse=false'] };
    try {
      await git(location, ['merge', ...flags, commit]);
      return undefined;
    } catch (error) {
      const { message } = error as Error;
      const files = [...message.matchAll(/^\t(.+)$/gm)].map(([, name = '']) => name);
      return { status: 'blocked', reason: files.length > 0 ? 'It would overwrite uncommitted work.' : message, files };
    }
  }

  async #head(): Promise<string> {
    const head = this.#pretendedHead ?? (await this.commitOf('HEAD'));
    if (!head) throw new WorktreeError('The current branch has no commit to merge into.');
    return head;
  }

  async #isAncestor(commit: string, of: string): Promise<boolean> {
    return (await gitLine(this.#git, ['rev-list', '-1', commit, `^${of}`])) === '';
  }
}
