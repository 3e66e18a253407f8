import { WorktreeError } from './errors.ts';
import { findCommit, type GitLocation, git, gitList } from './run-git.ts';

/** What a git directory holds. Names and messages are in `latin1`, so that any bytes survive. */
export interface History {
  /** The name of a ref, or a commit if HEAD is detached. */
  head: string;
  refs: Record<string, string>;
  /** Oldest first. */
  stash: { commit: string; message: string }[];
}

/** Undefined on a branch that has no commit yet. */
export const headCommit = ({ head, refs }: History): string | undefined =>
  head.startsWith('refs/') ? refs[head] : head;

/** They mark an unfinished merge, cherry-pick or revert, and `git commit` removes them. */
export const OPERATION_FILES = [
  'AUTO_MERGE',
  'MERGE_MSG',
  'MERGE_MODE',
  'SQUASH_MSG',
  'CHERRY_PICK_HEAD',
  'REVERT_HEAD',
  'MERGE_HEAD',
];

/** Reads the refs `under` these names, or all. `except` has lines of `<object> <ref>`, and cannot hide HEAD's. */
export async function readHistory(
  location: GitLocation,
  under: string[],
  except?: ReadonlySet<string>,
): Promise<History> {
  const raw = { encoding: 'latin1', mayFindNothing: true } as const;
  const [branch, listed] = await Promise.all([
    git(location, ['symbolic-ref', '--quiet', 'HEAD'], raw),
    git(
      location,
      ['for-each-ref', '--format=%(refname) %(objecttype) %(objectname) %(*objecttype) %(*objectname)', ...under],
      raw,
    ),
  ]);
  const head = branch.slice(0, -1) || (await findCommit(location, 'HEAD'));
  if (!head) throw new WorktreeError("The checkout's HEAD names no commit.");
  const commits = [...listed.matchAll(/^([^ \n]+) (?:tag (\w+) )?commit (\w+)/gm)]
    .filter(([, ref, tag, commit]) => ref === head || !except?.has(`${tag ?? commit} ${ref}`))
    .map(([, ref, , commit]) => [ref, commit]);
  const { 'refs/stash': stashTop, ...refs } = Object.fromEntries(commits);
  return { head, refs, stash: stashTop ? await readStash(location, stashTop) : [] };
}

async function readStash(location: GitLocation, top: string): Promise<History['stash']> {
  const entries = await gitList(location, [
    'log',
    '--no-show-signature',
    '--encoding=none',
    '--walk-reflogs',
    '-z',
    '--format=%H %gs',
    'refs/stash',
    '--',
  ]);
  const stash = entries.map((entry) => ({ commit: entry.slice(0, top.length), message: entry.slice(top.length + 1) }));
  if (stash[0]?.commit !== top) stash.unshift({ commit: top, message: 'stash' });
  return stash.reverse();
}
