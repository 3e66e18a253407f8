/** Puts the working files back as a checkpoint has them. */
import { mkdtemp, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { listSome, WorktreeError } from '../errors.ts';
import { isUnder, nameAsText } from '../files.ts';
import { type GitLocation, git, gitLine, gitList } from '../run-git.ts';
import { SUBMODULE_MODE } from '../working-files.ts';
import type { Checkpoint } from './checkpoint.ts';

/** A checkpoint, with a git directory that has its objects and whose work tree is the checkout. */
export interface Opened {
  checkpoint: Checkpoint;
  location: GitLocation & { workTree: string };
}

interface Entry {
  mode: string;
  object: string;
  name: string;
}

export interface FileChanges {
  write: Entry[];
  remove: Entry[];
}

/** Calls `use` with an index that holds just these entries, or that tree, and an empty folder. */
async function withIndex<T>(
  location: GitLocation,
  scratchIn: string,
  contents: Entry[] | string,
  use: (location: GitLocation, folder: string) => Promise<T>,
): Promise<T> {
  const folder = await mkdtemp(join(scratchIn, 'draft-'));
  const indexed = { ...location, indexFile: `${folder}.index` };
  try {
    if (typeof contents === 'string') await git(indexed, ['read-tree', contents]);
    else {
      const lines = contents.map(({ mode, object, name }) => `${mode} ${object}\t${name}`);
      await gitList(indexed, ['update-index', '-z', '--index-info'], lines);
    }
    return await use(indexed, folder);
  } finally {
    for (const path of [folder, indexed.indexFile]) await rm(path, { recursive: true, force: true });
  }
}

const CHECK_OUT = ['checkout-index', '--all', '--force'];

async function listTree({ checkpoint, location }: Opened): Promise<Entry[]> {
  return (await gitList(location, ['ls-tree', '-r', '-z', '--full-tree', checkpoint.files])).flatMap((line) => {
    const tab = line.indexOf('\t');
    const [mode = '', , object = ''] = line.slice(0, tab).split(' ');
    return mode === SUBMODULE_MODE ? [] : { mode, object, name: line.slice(tab + 1) };
  });
}

/** Every file that a restore might overwrite, including those in the way of one of its files or folders. */
export async function filesAtRisk(store: string, target: Opened): Promise<Set<string>> {
  const inTheWay = await withIndex(target.location, store, target.checkpoint.files, (indexed) =>
    gitList(indexed, ['ls-files', '-z', '--killed']),
  );
  const repositories = inTheWay.filter((name) => name.endsWith('/')).map(nameAsText);
  if (repositories.length > 0) {
    throw new WorktreeError(`A repository is where the checkpoint has a file. Move it away: ${listSome(repositories)}`);
  }
  return new Set([...(await listTree(target)).map(({ name }) => name), ...inTheWay]);
}

export async function planFiles(store: string, target: Opened, current: Opened): Promise<FileChanges> {
  const [wanted, present] = await Promise.all([listTree(target), listTree(current)]);
  const { scope, isPartial, leftOut, nested } = target.checkpoint;
  const isOutside = (folders: string[], { name }: Entry) => !folders.some((folder) => isUnder(folder, name));
  const byName = new Map(present.map((entry) => [entry.name, entry]));
  const differs = ({ name, mode, object }: Entry) =>
    byName.get(name)?.object !== object || byName.get(name)?.mode !== mode;
  // What `current` could not save must not be touched.
  const untouchable = [...leftOut, ...current.checkpoint.leftOut];
  const write = wanted.filter((entry) => differs(entry) && isOutside(untouchable, entry));

  const names = new Set(wanted.map(({ name }) => name));
  const added = present.filter(
    (entry) =>
      !isPartial &&
      !names.has(entry.name) &&
      isUnder(scope, entry.name) &&
      isOutside([...untouchable, ...nested], entry),
  );
  const ignored = await ignoredAt(store, target, wanted, added);
  return { write, remove: added.filter(({ name }) => !ignored.has(name)) };
}

/** A file that the checkpoint's rules ignored may have been there all along, whatever the rules are now. */
async function ignoredAt(store: string, target: Opened, files: Entry[], asked: Entry[]): Promise<Set<string>> {
  if (asked.length === 0) return new Set();
  const rules = files.filter(({ name }) => /(^|\/)\.gitignore$/.test(name));
  return withIndex(target.location, store, rules, async (indexed, workTree) => {
    await git({ ...indexed, workTree }, CHECK_OUT);
    // Without the prefix, a name that starts with a colon would be read as pathspec magic.
    const names = asked.map(({ name }) => `./${name}`);
    const found = await gitList({ ...indexed, workTree }, ['check-ignore', '--no-index', '-z', '--stdin'], names);
    return new Set(found.map((name) => name.slice('./'.length)));
  });
}

/** Git does the deleting and writing, since it follows no symlink and removes the folders that it empties. */
export async function applyFiles(store: string, target: Opened, { write, remove }: FileChanges): Promise<void> {
  const { location } = target;
  const emptyTree = await gitLine(location, ['hash-object', '-t', 'tree', '--stdin']);
  await withIndex(location, store, remove, (indexed) => git(indexed, ['read-tree', '--reset', '-u', emptyTree]));
  await withIndex(location, store, write, (indexed) => git(indexed, CHECK_OUT));
}

/**
 * A file that was unchanged was never read, so the checkpoint has it as git stores it. The person's own git turns
 * that into the working form: line endings, Git LFS and the like.
 */
export async function convertUnchanged(store: string, target: Opened, written: Entry[]): Promise<void> {
  const { repository, files } = target.checkpoint;
  if (!repository) return;
  const read = new Set(
    await gitList(target.location, ['diff-tree', '-r', '-z', '--name-only', repository.staged, files]),
  );
  const own = { gitDir: repository.ownGitDir, workTree: target.location.workTree, asUser: true };
  const unchanged = written.filter(({ name }) => !read.has(name));
  if (unchanged.length > 0) await withIndex(own, store, unchanged, (indexed) => git(indexed, CHECK_OUT));
}
