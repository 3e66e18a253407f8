/**
 * A snapshot is one commit, so it is saved whole or not at all. Its tree is the working files, its parents keep
 * every other commit alive, and its message says which of them was what.
 */
import {
  findCommit,
  type GitLocation,
  git,
  gitLine,
  type History,
  headCommit,
  signature,
  WorktreeError,
} from '@brood/git';
import { refsOf, type Worktree } from './worktree.ts';

/** All of a child's work. `staged` and `files` are trees. */
export interface Work extends History {
  staged: string;
  files: string;
}

interface Saved extends Work {
  /** The worktree's id. */
  id: string;
  /** The commit that Brood last set the branch to. */
  synced: string;
}

const subjectsOf = ({ branch }: Worktree) => ({ staged: `Staged files of ${branch}`, files: `Snapshot of ${branch}` });

export async function writeSnapshot(
  shadow: GitLocation,
  worktree: Worktree,
  work: Saved,
  previous?: string,
): Promise<string> {
  const commit = (tree: string, parents: (string | undefined)[], message: string) => {
    // Written out in full, since a child may have more branches than a command line has room for.
    const by = signature();
    const parentLines = [...new Set(parents)].flatMap((parent) => (parent ? [`parent ${parent}`] : []));
    const lines = [`tree ${tree}`, ...parentLines, `author ${by}`, `committer ${by}`, '', message, ''];
    return gitLine(shadow, ['hash-object', '-t', 'commit', '-w', '--stdin'], { input: lines.join('\n') });
  };
  const head = headCommit(work);
  const subjects = subjectsOf(worktree);
  const staged = await commit(work.staged, [head], subjects.staged);
  const parents = [
    head,
    staged,
    ...Object.values(work.refs),
    ...work.stash.map((entry) => entry.commit),
    previous,
    worktree.base,
  ];
  return commit(work.files, parents, `${subjects.files}\n\n${JSON.stringify(work)}`);
}

type Snapshot = Saved & { commit: string };

/** Once a snapshot is deleted, its name is free, and so the one now under it may be another worktree's. */
export async function findSnapshot(repository: GitLocation, worktree: Worktree): Promise<Snapshot | undefined> {
  const commit = await findCommit(repository, refsOf(worktree).snapshot);
  if (!commit) return undefined;
  const text = (await git(repository, ['cat-file', 'commit', commit])).trimEnd();
  const saved = JSON.parse(text.slice(text.lastIndexOf('\n'))) as Saved;
  return saved.id === worktree.id ? { ...saved, commit } : undefined;
}

export async function readSnapshot(repository: GitLocation, worktree: Worktree): Promise<Snapshot> {
  const snapshot = await findSnapshot(repository, worktree);
  if (snapshot) return snapshot;
  const ref = refsOf(worktree).snapshot;
  throw new WorktreeError(`${worktree.path} is gone, and ${worktree.repository} has no snapshot of it at ${ref}.`);
}

/** Whether a snapshot, or one before it, has any commit or file that the base lacks. */
export async function holdsWork(repository: GitLocation, worktree: Worktree, snapshot: string): Promise<boolean> {
  const tree = await gitLine(repository, ['rev-parse', `${worktree.base}^{tree}`]);
  const listed = await gitLine(repository, ['rev-list', '--format=%T %s', snapshot, `^${worktree.base}`]);
  const empty = Object.values(subjectsOf(worktree)).map((subject) => `${tree} ${subject}`);
  return listed.split('\n').some((line) => !line.startsWith('commit ') && !empty.includes(line));
}
