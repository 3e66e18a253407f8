import { constants } from 'node:fs';
import { copyFile, lstat, readlink, symlink } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { entryAt, gitDirOf, gitList, makeFolders, nameAsText } from '@brood/git';
import { ignoring } from '@brood/shared';

const INCLUDE_FILE = '.worktreeinclude';

/**
 * Copies the files of `origin` that are both ignored there and matched by its `.worktreeinclude`, and gives their
 * names as `gitList` does. Nothing in `checkout` is replaced.
 */
export async function copyIncluded(origin: string, checkout: string): Promise<string[]> {
  const gitDir = (await entryAt(join(origin, INCLUDE_FILE)))?.isFile() && (await gitDirOf(origin));
  if (!gitDir) return [];
  const location = { gitDir, workTree: origin, withUserConfig: true };
  const matched = await gitList(location, [
    'ls-files',
    '-z',
    '--others',
    '--ignored',
    `--exclude-from=${INCLUDE_FILE}`,
  ]);
  // A name that ends in a slash is a nested repository. The dot keeps a leading colon from being read as magic.
  const files = matched.filter((name) => !name.endsWith('/')).map((name) => `./${name}`);
  const ignored = await gitList(location, ['check-ignore', '-z', '--stdin', '--no-index'], files);
  return copyFromOrigin(
    origin,
    checkout,
    ignored.map((name) => name.slice('./'.length)),
  );
}

/** Copies the files among `listed`, and returns their names. */
export async function copyFromOrigin(origin: string, checkout: string, listed: string[]): Promise<string[]> {
  const names = listed.filter((name) => !name.endsWith('/'));
  for (const name of names.map(nameAsText)) {
    if (await makeFolders(checkout, dirname(name))) {
      await copyEntry(join(origin, name), join(checkout, name)).catch(ignoring('EEXIST'));
    }
  }
  return names;
}

async function copyEntry(from: string, to: string): Promise<void> {
  if ((await lstat(from)).isSymbolicLink()) await symlink(await readlink(from), to);
  else await copyFile(from, to, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE);
}
