/** Reads a child's work into a shadow git directory, changing nothing of the child's. */
import { link } from 'node:fs/promises';
import { devNull } from 'node:os';
import { join } from 'node:path';
import {
  entryAt,
  findCommit,
  type GitLocation,
  git,
  gitLine,
  gitList,
  headCommit,
  listChanges,
  nameAsText,
  namesIn,
  readHistory,
  realPathOf,
  SUBMODULE_MODE,
  stageChanges,
  updateIndex,
  WorktreeError,
  within,
  writeTree,
} from '@brood/git';
import { hiddenIn } from '@brood/machines';
import { shadowGitDirOf } from './shadow-git-dir.ts';
import type { Work } from './snapshot.ts';
import { dropSourceRefs, type RefLines } from './source-refs.ts';
import { pathsOf, type Worktree, type WorktreePaths } from './worktree.ts';

const nameOf = (entry: string) => entry.slice(entry.indexOf('\t') + 1);

type Checkout = Pick<Worktree, 'path' | 'gitDir' | 'base' | 'submodules' | 'secrets'>;

export interface Capture {
  shadow: GitLocation;
  work: Work;
  /** The refs that the checkout has from the user's repository. */
  sourceRefs: RefLines;
  /** Files that a merge has left unresolved. */
  conflicts: string[];
  /** The path of an index that holds `work.files`, fit for the child's git. */
  finishIndex(): Promise<string>;
  /** What `work` lacks: hidden secret files, nested repositories, and submodules that are not as they were checked out. */
  findUncaptured(): Promise<string[]>;
}

export async function capture(worktree: Worktree, attempt: string): Promise<Capture> {
  const captured = await read(worktree, attempt, pathsOf(worktree));
  // If another call removed the checkout, its missing files must not be taken for the child's deletions.
  if (!(await entryAt(worktree.path)) || !(await entryAt(attempt))) {
    throw new WorktreeError(`${worktree.path} was removed while it was being read.`);
  }
  return captured;
}

/** A submodule has no `paths`, so each of its files is read. */
async function read(checkout: Checkout, attempt: string, paths?: WorktreePaths): Promise<Capture> {
  const shadow = await shadowGitDirOf(checkout, attempt);
  const sourceRefs = paths ? await dropSourceRefs(shadow, paths) : new Set<string>();
  const [history, index] = await Promise.all([readHistory(shadow, [], sourceRefs), readStaged(shadow)]);
  const { staged, submodules, conflicts } = index;
  const isHidden = checkout.secrets ? hiddenIn(checkout.path, checkout.secrets) : () => false;
  const { files, uncaptured, finishIndex } = await readFiles(
    { ...shadow, workTree: checkout.path },
    paths,
    index,
    isHidden,
  );
  async function findUncaptured() {
    const found = uncaptured.map(nameAsText);
    for (const folder of submodules.map(nameAsText)) {
      const path = join(checkout.path, folder);
      const isFilled = (await entryAt(path))?.isDirectory() && (await namesIn(path))?.length;
      if (isFilled && !(await isUntouched(checkout, folder, attempt).catch(() => false))) found.push(folder);
    }
    return found;
  }
  return { shadow, work: { ...history, staged, files }, sourceRefs, conflicts, finishIndex, findUncaptured };
}

/** Whether a folder is a submodule that we checked out, and holds nothing of the child's but ignored files. */
async function isUntouched(
  { path: top, submodules = [] }: Checkout,
  folder: string,
  attempt: string,
): Promise<boolean> {
  const path = join(top, folder);
  const filled = submodules.find((one) => one.path === folder);
  if (!filled || (await realPathOf(path)) !== path) return false;
  const { gitDir, commit } = filled;
  const inner = submodules.flatMap((one) => {
    const inside = within(folder, one.path);
    return inside ? [{ ...one, path: inside }] : [];
  });
  const { shadow, work, findUncaptured } = await read({ path, gitDir, base: commit, submodules: inner }, attempt);
  const tree = await gitLine(shadow, ['rev-parse', `${commit}^{tree}`]);
  // Check the user's repository, since the child may hold the only copy of the commit by now.
  if (!(await findCommit({ gitDir }, commit))) return false;
  return (
    [headCommit(work), ...Object.values(work.refs)].every((tip) => tip === commit) &&
    [work.staged, work.files].every((one) => one === tree) &&
    work.stash.length === 0 &&
    (await findUncaptured()).length === 0
  );
}

/** Rebuilds the child's index entry by entry, which drops its flags and any path that git would not accept. */
async function readStaged(shadow: GitLocation) {
  const tagged = await gitList(shadow, ['ls-files', '-z', '-t', '--stage']);
  const namesTagged = (tag: string) => new Set(tagged.filter((entry) => entry.startsWith(tag)).map(nameOf));
  const listed = tagged.map((entry) => entry.slice('H '.length));
  // Of a conflict, our side is kept. The working file has both.
  const entries = listed.filter((entry) => /^\d+ \w+ [02]\t/.test(entry)).map((entry) => entry.replace(/ \d\t/, '\t'));
  const rebuilt = { ...shadow, indexFile: join(shadow.gitDir, 'staged-index') };
  await gitList(rebuilt, ['update-index', '-z', '--index-info'], entries);
  const hasSubmodules = entries.some((entry) => entry.startsWith(SUBMODULE_MODE));
  const accepted = hasSubmodules ? await gitList(rebuilt, ['ls-files', '-z', '--stage']) : [];
  return {
    staged: await writeTree(rebuilt),
    submodules: accepted.filter((e) => e.startsWith(SUBMODULE_MODE)).map(nameOf),
    /** Left out of a sparse checkout. */
    skipped: namesTagged('S'),
    conflicts: [...namesTagged('M')].map(nameAsText),
  };
}

async function readFiles(
  shadow: GitLocation,
  paths: WorktreePaths | undefined,
  { staged, submodules, skipped }: Awaited<ReturnType<typeof readStaged>>,
  isHidden: (name: string) => boolean,
) {
  const location = { ...shadow, indexFile: join(shadow.gitDir, 'files-index') };
  if (paths) await link(paths.index, location.indexFile);
  await git(location, ['read-tree', '--reset', '-i', staged]);
  const changes = await listChanges(location, submodules, paths?.exclude ?? devNull);
  const leftOut = changes.deleted.filter((name) => skipped.has(name));
  await updateIndex(location, ['--skip-worktree'], leftOut);
  const hidden = new Set([...changes.changed, ...changes.untracked].filter(isHidden));
  return {
    files: await stageChanges(location, {
      deleted: changes.deleted.filter((name) => !skipped.has(name)),
      changed: changes.changed.filter((name) => !hidden.has(name)),
      untracked: changes.untracked.filter((name) => !hidden.has(name)),
    }),
    uncaptured: [...hidden, ...changes.nested],
    finishIndex: () => updateIndex(location, ['--no-assume-unchanged'], submodules).then(() => location.indexFile),
  };
}
