/**
 * Hard links to a repository's object files. They cost no space while the repository has them, and they keep the
 * history that checkpoints rest on if it is pruned or deleted there.
 */
import { randomUUID } from 'node:crypto';
import { readdir, rename, rm, writeFile } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { ignoring } from '@brood/shared';
import { readSmallFile } from '../files.ts';
import { linkGitFiles, OBJECT_FILES } from '../link-git-files.ts';

/** For each file that the repository no longer has, when that was noticed. */
const GONE_FILE = 'gone.json';

async function objectFilesIn(gitDir: string): Promise<Set<string>> {
  const options = { recursive: true, withFileTypes: true } as const;
  const entries = (await readdir(join(gitDir, 'objects'), options).catch(ignoring('ENOENT'))) ?? [];
  const files = entries.filter((entry) => entry.isFile());
  return new Set(files.map(({ parentPath, name }) => join(relative(gitDir, parentPath), name)));
}

/** Adds the files that are new, and drops those that were gone before the oldest checkpoint was taken. */
export async function updateMirror(store: string, gitDir: string, oldestAt: number): Promise<void> {
  const mirrored = await objectFilesIn(store);
  const present = await linkGitFiles(gitDir, store, OBJECT_FILES, { skip: mirrored });
  const file = join(store, GONE_FILE);
  const before: Record<string, number> = JSON.parse((await readSmallFile(file)) || '{}');
  const gone: Record<string, number> = {};
  for (const name of mirrored) {
    if (present.has(name)) continue;
    const since = before[name] ?? Date.now();
    if (since < oldestAt) await rm(join(store, name), { force: true });
    else gone[name] = since;
  }
  // If this overwrites another process's list, some files are only kept longer.
  const draft = join(store, `draft-${randomUUID()}`);
  await writeFile(draft, JSON.stringify(gone));
  await rename(draft, file);
}

/** Gives a repository back every object file that it lacks. */
export async function restoreFromMirror(store: string, gitDir: string): Promise<void> {
  await linkGitFiles(store, gitDir, OBJECT_FILES, { skip: await objectFilesIn(gitDir) });
}
