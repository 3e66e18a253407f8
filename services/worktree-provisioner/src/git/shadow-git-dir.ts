/**
 * Our git never opens a child's git directory, where any file could name a command or point elsewhere. It opens a
 * shadow: a git directory of our own, with hard links to the child's refs, index and objects.
 */

import { constants, createReadStream } from 'node:fs';
import { link, lstat, mkdir, mkdtemp, open, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { ignoring } from '@brood/shared';
import { entryAt } from './files.ts';
import { makeGitDir } from './git-dir.ts';
import { type GitLocation, git, gitLine } from './run-git.ts';
import { type Worktree, WorktreeError } from './worktree.ts';

/** Limits a shadow to about a minute of work. A child that commits a whole `node_modules` stays below it. */
const MAX_FILES = 500_000;
/** Git's own `transfer.unpackLimit`: fewer objects than this are not worth a pack. */
const MIN_OBJECTS_PER_PACK = 100;

/** What is taken from a child's git directory. Objects come last, so that a commit made meanwhile is whole. */
const PASSES = [
  { folders: /^(refs(\/.+)?|logs|logs\/refs)$/, files: /^(HEAD|packed-refs|refs\/.+|logs\/refs\/stash)$/ },
  { folders: /^$/, files: /^(index|sharedindex\.\w+)$/ },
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
    const flags = constants.O_RDONLY | constants.O_DIRECTORY | constants.O_NOFOLLOW;
    const handle = await open(from, flags).catch(ignoring('ENOENT', 'ENOTDIR', 'ELOOP'));
    if (!handle) return;
    // Named by its descriptor, the folder cannot be swapped for a symlink while we read it.
    const opened = process.platform === 'linux' ? `/proc/self/fd/${handle.fd}` : from;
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
  const prefix = join(shadow.gitDir, 'outgoing');
  const input = `${commit}\n^${base}\n`;
  const id = await gitLine(shadow, ['pack-objects', '--quiet', '--revs', '--local', '--non-empty', prefix], { input });
  if (!id) return;
  const pack = `${prefix}-${id}.pack`;
  const objects = (await buffer(createReadStream(pack, { start: 8, end: 11 }))).readUInt32BE();
  const receive = objects < MIN_OBJECTS_PER_PACK ? ['unpack-objects', '-q'] : ['index-pack', '--stdin'];
  await git(repository, [...receive, '--strict'], { input: createReadStream(pack) });
}
