/** Reads a child's work into a shadow git directory, changing nothing of the child's. */
import { link } from 'node:fs/promises';
import { devNull } from 'node:os';
import { join } from 'node:path';
import { listUntracked } from './checkout.ts';
import { entryAt, nameAsText, namesIn, realPathOf, within } from './files.ts';
import { findCommit, type GitLocation, git, gitLine, gitList } from './run-git.ts';
import { shadowGitDirOf } from './shadow-git-dir.ts';
import { type History, headCommit, type Work } from './snapshot.ts';
import { dropSourceRefs, type RefLines } from './source-refs.ts';
import { pathsOf, type Worktree, WorktreeError, type WorktreePaths } from './worktree.ts';

const SUBMODULE_MODE = '160000';
/** A partial clone may lack the files that a sparse checkout leaves out. */
const WRITE_TREE = ['write-tree', '--missing-ok'];

const nameOf = (entry: string) => entry.slice(entry.indexOf('\t') + 1);

type Checkout = Pick<Worktree, 'path' | 'gitDir' | 'base' | 'submodules'>;

export interface Capture {
  shadow: GitLocation;
  work: Work;
  /** The refs that the checkout has from the user's repository. */
  sourceRefs: RefLines;
  /** Files that a merge has left unresolved. */
  conflicts: string[];
  /** The path of an index that holds `work.files`, fit for the child's git. */
  finishIndex(): Promise<string>;
  /** Nested repositories, and submodules that are not as they were checked out: a git tree cannot hold those. */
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
  const [history, index] = await Promise.all([readHistory(shadow, sourceRefs), readStaged(shadow)]);
  const { staged, submodules, conflicts } = index;
  const { files, nested, finishIndex } = await readFiles({ ...shadow, workTree: checkout.path }, paths, index);
  async function findUncaptured() {
    const found = nested.map(nameAsText);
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

async function readHistory(shadow: GitLocation, sourceRefs: RefLines): Promise<History> {
  const raw = { encoding: 'latin1', mayFindNothing: true } as const;
  const [branch, listed] = await Promise.all([
    git(shadow, ['symbolic-ref', '--quiet', 'HEAD'], raw),
    git(shadow, ['for-each-ref', '--format=%(refname) %(objecttype) %(objectname) %(*objecttype) %(*objectname)'], raw),
  ]);
  const head = branch.slice(0, -1) || (await findCommit(shadow, 'HEAD'));
  if (!head) throw new WorktreeError("The worktree's HEAD names no commit.");
  const commits = [...listed.matchAll(/^([^ \n]+) (?:tag (\w+) )?commit (\w+)/gm)]
    .filter(([, ref, tag, commit]) => ref === head || !sourceRefs.has(`${tag ?? commit} ${ref}`))
    .map(([, ref, , commit]) => [ref, commit]);
  const { 'refs/stash': stashTop, ...refs } = Object.fromEntries(commits);
  return { head, refs, stash: stashTop ? await readStash(shadow, stashTop) : [] };
}

async function readStash(shadow: GitLocation, top: string): Promise<History['stash']> {
  const entries = await gitList(shadow, ['log', '--walk-reflogs', '-z', '--format=%H %gs', 'refs/stash', '--']);
  const stash = entries.map((entry) => ({ commit: entry.slice(0, top.length), message: entry.slice(top.length + 1) }));
  if (stash[0]?.commit !== top) stash.unshift({ commit: top, message: 'stash' });
  return stash.reverse();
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
    staged: await gitLine(rebuilt, WRITE_TREE),
    submodules: accepted.filter((e) => e.startsWith(SUBMODULE_MODE)).map(nameOf),
    /** Left out of a sparse checkout. */
    skipped: namesTagged('S'),
    conflicts: [...namesTagged('M')].map(nameAsText),
  };
}

/** What `git add --all` would stage. That command runs git inside each submodule, under the child's configuration. */
async function readFiles(
  shadow: GitLocation,
  paths: WorktreePaths | undefined,
  { staged, submodules, skipped }: Awaited<ReturnType<typeof readStaged>>,
) {
  const location = { ...shadow, indexFile: join(shadow.gitDir, 'files-index') };
  const update = async (flags: string[], names: string[]) => {
    if (names.length > 0) await gitList(location, ['update-index', ...flags, '-z', '--stdin'], names);
  };
  const differing = (filter: string) =>
    gitList(location, ['diff-files', '-z', '--name-only', '--ignore-submodules=all', `--diff-filter=${filter}`]);

  if (paths) await link(paths.index, location.indexFile);
  await git(location, ['read-tree', '--reset', '-i', staged]);
  await update(['--assume-unchanged'], submodules);
  const missing = await differing('D');
  await update(
    ['--skip-worktree'],
    missing.filter((name) => skipped.has(name)),
  );
  await update(
    ['--force-remove'],
    missing.filter((name) => !skipped.has(name)),
  );
  await update(['--remove'], await differing('d'));
  const untracked = await listUntracked(location, paths?.exclude ?? devNull);
  const isRepository = (name: string) => name.endsWith('/');
  await update(
    ['--add', '--remove', '--replace'],
    untracked.filter((name) => !isRepository(name)),
  );
  return {
    files: await gitLine(location, WRITE_TREE),
    nested: untracked.filter(isRepository),
    finishIndex: () => update(['--no-assume-unchanged'], submodules).then(() => location.indexFile),
  };
}
