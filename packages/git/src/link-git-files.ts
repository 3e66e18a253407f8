/** Takes hard links to files of a git directory in which an agent's commands may be running. It follows no symlink. */
import { randomUUID } from 'node:crypto';
import { constants } from 'node:fs';
import { link, lstat, mkdir, open, readdir, rename, rm, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring } from '@brood/shared';
import { WorktreeError } from './errors.ts';
import { pinFolder } from './files.ts';

/** Limits a call to about a minute of work. A child that commits a whole `node_modules` stays below it. */
const MAX_FILES = 500_000;
/** A larger pack would hold a turn up for too long. */
const MAX_COPIED_BYTES = 1024 ** 3;

/** Matches paths from the top of a git directory. */
interface Pass {
  folders: RegExp;
  files: RegExp;
}

export const INDEX_FILES: Pass = { folders: /^$/, files: /^(index|sharedindex\.\w+)$/ };

/** Loose objects come first, so that none is missed if they are packed meanwhile. */
export const OBJECT_FILES: Pass[] = [
  { folders: /^objects(\/[0-9a-f]{2})?$/, files: /^objects\/..\/[0-9a-f]+$/ },
  { folders: /^objects(\/pack)?$/, files: /^objects\/pack\/[\w-]+\.(pack|idx)$/ },
];

/** Returns the paths that matched. Those in `skip` are not linked. */
export async function linkGitFiles(
  gitDir: string,
  to: string,
  passes: Pass[],
  { skip }: { skip?: ReadonlySet<string> } = {},
): Promise<Set<string>> {
  const matched = new Set<string>();
  let seen = 0;
  async function linkFolder(pass: Pass, from: string, folder: string): Promise<void> {
    const pinned = await pinFolder(from);
    if (!pinned) return;
    try {
      for (const entry of await readdir(pinned.path, { withFileTypes: true })) {
        if (++seen > MAX_FILES) throw new WorktreeError(`${gitDir} holds more than ${MAX_FILES} files.`);
        const name = join(folder, entry.name);
        if (entry.isDirectory() && pass.folders.test(name)) {
          await mkdir(join(to, name)).catch(ignoring('EEXIST'));
          await linkFolder(pass, join(pinned.path, entry.name), name);
        } else if (entry.isFile() && pass.files.test(name)) {
          matched.add(name);
          if (!skip?.has(name)) await linkFile(join(pinned.path, entry.name), join(to, name));
        }
      }
    } finally {
      await pinned.close();
    }
  }
  for (const pass of passes) await linkFolder(pass, gitDir, '');
  return matched;
}

async function linkFile(from: string, to: string): Promise<void> {
  try {
    await link(from, to);
    if (!(await lstat(to)).isFile()) await rm(to);
  } catch (error) {
    // Git may have deleted it since it was listed, or another call may have linked it.
    ignoring('ENOENT', 'EEXIST', 'EXDEV', 'EPERM', 'ENOTSUP')(error as NodeJS.ErrnoException);
    if (!['ENOENT', 'EEXIST'].includes((error as NodeJS.ErrnoException).code ?? '')) await copyFile(from, to);
  }
}

/** For a file on another file system, or of another user. Its time is kept, since an index's tells git what to reread. */
async function copyFile(from: string, to: string): Promise<void> {
  const flags = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
  const source = await open(from, flags).catch(ignoring('ENOENT', 'ELOOP'));
  if (!source) return;
  const draft = `${to}.${randomUUID()}`;
  try {
    const stats = await source.stat();
    if (!stats.isFile() || stats.size > MAX_COPIED_BYTES) return;
    await writeFile(draft, source.createReadStream({ autoClose: false }), { flag: 'wx' });
    const seconds = Math.floor(stats.mtimeMs / 1000);
    await utimes(draft, seconds, seconds);
    await rename(draft, to);
  } finally {
    await source.close();
    await rm(draft, { force: true });
  }
}
