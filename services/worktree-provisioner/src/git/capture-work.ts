/** Reads a child's work into a view, changing nothing of the child's. */
import { link } from 'node:fs/promises';
import { devNull } from 'node:os';
import { join } from 'node:path';
import { listUntracked } from './checkout.ts';
import { entryAt, nameAsText, namesIn, realPathOf, within } from './files.ts';
import { findCommit, type GitPlace, git, gitLine, gitList } from './run-git.ts';
import { viewOfChild } from './shadow-git-dir.ts';
import { type History, headCommit, type Work } from './snapshot.ts';
import { type Home, homeOf, type Worktree, WorktreeError } from './worktree.ts';

const SUBMODULE_MODE = '160000';

type Checkout = Pick<Worktree, 'path' | 'gitDir' | 'base' | 'submodules'>;

export interface Capture {
  view: GitPlace;
  work: Work;
  /** Nested repositories, and submodules that are not as they were checked out: a git tree cannot hold those. */
  findUncaptured(): Promise<string[]>;
}

export async function capture(worktree: Worktree, attempt: string): Promise<Capture> {
  const captured = await read(worktree, attempt, homeOf(worktree));
  // Files that went because another call removed the checkout must not pass for the child's deletions.
  if (!(await entryAt(worktree.path)) || !(await entryAt(attempt))) {
    throw new WorktreeError(`${worktree.path} was removed while it was being read.`);
  }
  return captured;
}

/** A submodule has no `home`, so each of its files is read. */
async function read(checkout: Checkout, attempt: string, home?: Home): Promise<Capture> {
  const view = await viewOfChild(checkout, attempt);
  const [history, { staged, submodules }] = await Promise.all([readHistory(view), readStaged(view)]);
  const { files, nested } = await readFiles({ ...view, workTree: checkout.path }, home, staged, submodules);
  async function findUncaptured() {
    const found = nested.map(nameAsText);
    for (const folder of submodules.map(nameAsText)) {
      const path = join(checkout.path, folder);
      const isFilled = (await entryAt(path))?.isDirectory() && (await namesIn(path))?.length;
      if (isFilled && !(await isUntouched(checkout, folder, attempt).catch(() => false))) found.push(folder);
    }
    return found;
  }
  return { view, work: { ...history, staged, files }, findUncaptured };
}

/** Whether a folder is a submodule that we filled, and holds nothing of the child's but ignored files. */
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
  const { view, work, findUncaptured } = await read({ path, gitDir, base: commit, submodules: inner }, attempt);
  const tree = await gitLine(view, ['rev-parse', `${commit}^{tree}`]);
  // Asked of the user's own, since the child may hold the only copy by now.
  if (!(await findCommit({ gitDir }, commit))) return false;
  return (
    [headCommit(work), ...Object.values(work.refs)].every((tip) => tip === commit) &&
    [work.staged, work.files].every((one) => one === tree) &&
    work.stash.length === 0 &&
    (await findUncaptured()).length === 0
  );
}

async function readHistory(view: GitPlace): Promise<History> {
  const raw = { encoding: 'latin1', mayFindNothing: true } as const;
  const [branch, listed] = await Promise.all([
    git(view, ['symbolic-ref', '--quiet', 'HEAD'], raw),
    git(view, ['for-each-ref', '--format=%(refname) %(objecttype) %(objectname) %(*objecttype) %(*objectname)'], raw),
  ]);
  const head = branch.slice(0, -1) || (await findCommit(view, 'HEAD'));
  if (!head) throw new WorktreeError("The worktree's HEAD names no commit.");
  const commits = [...listed.matchAll(/^([^ \n]+) (?:tag \w+ )?commit (\w+)/gm)];
  const { 'refs/stash': stashTop, ...refs } = Object.fromEntries(commits.map(([, ref, commit]) => [ref, commit]));
  return { head, refs, stash: stashTop ? await readStash(view, stashTop) : [] };
}

async function readStash(view: GitPlace, top: string): Promise<History['stash']> {
  const entries = await gitList(view, ['log', '--walk-reflogs', '-z', '--format=%H %gs', 'refs/stash', '--']);
  const stash = entries.map((entry) => ({ commit: entry.slice(0, top.length), message: entry.slice(top.length + 1) }));
  if (stash[0]?.commit !== top) stash.unshift({ commit: top, message: 'stash' });
  return stash.reverse();
}

/** Rebuilds the child's index entry by entry, which drops its flags and any path that git would not accept. */
async function readStaged(view: GitPlace) {
  const listed = await gitList(view, ['ls-files', '-z', '--stage']);
  // Of a conflict, our side is kept. The working file has both.
  const entries = listed.filter((entry) => /^\d+ \w+ [02]\t/.test(entry)).map((entry) => entry.replace(/ \d\t/, '\t'));
  const rebuilt = { ...view, indexFile: join(view.gitDir, 'staged-index') };
  await gitList(rebuilt, ['update-index', '-z', '--index-info'], entries);
  const hasSubmodules = entries.some((entry) => entry.startsWith(SUBMODULE_MODE));
  const accepted = hasSubmodules ? await gitList(rebuilt, ['ls-files', '-z', '--stage']) : [];
  return {
    staged: await gitLine(rebuilt, ['write-tree']),
    submodules: accepted.filter((e) => e.startsWith(SUBMODULE_MODE)).map((e) => e.slice(e.indexOf('\t') + 1)),
  };
}

/** What `git add --all` would stage. That command runs git inside each submodule, under the child's configuration. */
async function readFiles(view: GitPlace, home: Home | undefined, staged: string, submodules: string[]) {
  const place = { ...view, indexFile: join(view.gitDir, 'files-index') };
  const update = async (flags: string[], names: string[]) => {
    if (names.length > 0) await gitList(place, ['update-index', ...flags, '-z', '--stdin'], names);
  };
  const differing = (filter: string) =>
    gitList(place, ['diff-files', '-z', '--name-only', '--ignore-submodules=all', `--diff-filter=${filter}`]);

  if (home) await link(home.index, place.indexFile);
  await git(place, ['read-tree', '--reset', '-i', staged]);
  await update(['--assume-unchanged'], submodules);
  await update(['--force-remove'], await differing('D'));
  await update(['--remove'], await differing('d'));
  const untracked = await listUntracked(place, home?.exclude ?? devNull);
  const isRepository = (name: string) => name.endsWith('/');
  await update(
    ['--add', '--remove', '--replace'],
    untracked.filter((name) => !isRepository(name)),
  );
  return { files: await gitLine(place, ['write-tree']), nested: untracked.filter(isRepository) };
}
