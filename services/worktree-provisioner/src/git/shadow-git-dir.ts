/**
 * Our git never opens a child's git directory, where any file could name a command or point elsewhere. It opens a
 * shadow: a git directory of our own, with hard links to the child's refs, index and objects.
 */

import { createReadStream } from 'node:fs';
import { link, lstat, mkdir, mkdtemp, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { ignoring } from '@brood/shared';
import { pinFolder } from './child-git-dir.ts';
import { entryAt } from './files.ts';
import { makeGitDir } from './git-dir.ts';
import { isPartialClone } from './repository.ts';
import { type GitLocation, git, gitLine } from './run-git.ts';
import { type Worktree, WorktreeError } from './worktree.ts';

/** Limits a shadow to about a minute of work. A child that commits a whole `node_modules` stays below it. */
const MAX_FILES = 500_000;
/** Git's own `transfer.unpackLimit`: fewer objects than this are not worth a pack. */
const MIN_OBJECTS_PER_PACK = 100;

/** What is taken from a child's git directory. Objects come last, so that a commit made meanwhile is whole. */
const PASSES = [
  { folders: /^(refs(\/.+)?|logs|logs\/refs)$/, files: /^(HEAD|MERGE_HEAD|packed-refs|refs\/.+|logs\/refs\/stash)$/ },
  { folders: /^info$/, files: /^(index|sharedindex\.\w+|info\/exclude)$/ },
  { folders: /^objects(\/[0-9a-f]{2})?$/, files: /^objects\/..\/[0-9a-f]+$/ },
  { folders: /^objects(\/pack)?$/, files: /^objects\/pack\/[\w-]+\.(pack|idx)$/ },
];

/** A shadow that has the objects of the user's repository and nothing of the child's. */
export async function emptyShadowGitDir(
  worktree: Pick<Worktree, 'gitDir' | 'base'>,
  attempt: string,
): Promise<GitLocation> {
  const gitDir = join(await mkdtemp(join(attempt, 'shadow-')), 'git');
  await makeGitDir(gitDir, worktree.gitDir, worktree.base, '[core]\n\tbare = true\n\tquotePath = false\n');
  return { gitDir };
}

export async function shadowGitDirOf(
  worktree: Pick<Worktree, 'path' | 'gitDir' | 'base'>,
  attempt: string,
): Promise<GitLocation> {
  const shadow = await emptyShadowGitDir(worktree, attempt);
  const childGitDir = join(worktree.path, '.git');
  await rm(join(shadow.gitDir, 'HEAD'));
  let files = 0;

  async function linkFolder(pass: (typeof PASSES)[number], from: string, folder: string): Promise<void> {
    const handle = await pinFolder(from);
    if (!handle) return;
    const opened = handle.path;
    try {
      for (const entry of await readdir(opened, { withFileTypes: true })) {
        if (++files > MAX_FILES) throw new WorktreeError(`${childGitDir} holds more than ${MAX_FILES} files.`);
        const name = join(folder, entry.name);
        if (entry.isDirectory() && pass.folders.test(name)) {
          await mkdir(join(shadow.gitDir, name)).catch(ignoring('EEXIST'));
          await linkFolder(pass, join(opened, entry.name), name);
        } else if (pass.files.test(name)) {
          await linkFile(join(opened, entry.name), join(shadow.gitDir, name));
        }
      }
    } finally {
      await handle.close();
    }
  }

  for (const pass of PASSES) await linkFolder(pass, childGitDir, '');
  if (!(await entryAt(join(shadow.gitDir, 'HEAD')))) {
    throw new WorktreeError(`${childGitDir} is no longer a git directory: it was deleted or replaced.`);
  }
  return shadow;
}

async function linkFile(from: string, to: string): Promise<void> {
  if (!(await entryAt(from))?.isFile()) return;
  await link(from, to);
  if (!(await lstat(to)).isFile()) await rm(to);
}

/**
 * Gives the user's repository the objects that `commit` needs. They travel as a pack, so each is hashed and checked
 * on arrival. `git fetch` would do the same, but obeys settings of the repository that can run commands.
 */
export async function sendObjects(
  shadow: GitLocation,
  repository: GitLocation,
  commit: string,
  base: string,
): Promise<void> {
  const pack = await packObjects(shadow, repository.gitDir, commit, [base]);
  if (!pack) return;
  const objects = (await buffer(createReadStream(pack, { start: 8, end: 11 }))).readUInt32BE();
  const receive = objects < MIN_OBJECTS_PER_PACK ? ['unpack-objects', '-q'] : ['index-pack', '--stdin'];
  // `--strict` also demands every object that a tree names, and only `index-pack` can check without that.
  const isPartial = await isPartialClone(repository.gitDir);
  const args = isPartial ? ['index-pack', '--stdin', '--fsck-objects'] : [...receive, '--strict'];
  await git(repository, args, { input: createReadStream(pack) });
}

/** The path of a pack, with its index beside it, of the shadow's own objects that `commit` adds to `known`. */
export async function packObjects(
  shadow: GitLocation,
  sourceGitDir: string,
  commit: string,
  known: string[],
): Promise<string | undefined> {
  const prefix = join(shadow.gitDir, 'pack');
  const input = [commit, ...known.map((id) => `^${id}`), ''].join('\n');
  const missing = (await isPartialClone(sourceGitDir)) ? ['--missing=allow-any'] : [];
  const args = ['pack-objects', '--quiet', '--revs', '--local', '--non-empty', ...missing, prefix];
  const id = await gitLine(shadow, args, { input });
  return id ? `${prefix}-${id}.pack` : undefined;
}
