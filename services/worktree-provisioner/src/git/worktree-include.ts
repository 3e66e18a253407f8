import { constants } from 'node:fs';
import { copyFile, lstat, readlink, symlink } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { entryAt, gitDirOf, gitList, makeFolders, nameAsText } from '@brood/git';
import { isSecretFile } from '@brood/machines';
import { ignoring } from '@brood/shared';

const INCLUDE_FILE = '.worktreeinclude';

/** The files of `origin` that are both ignored there and matched by its `.worktreeinclude`, as `gitList` names them. */
export async function listIncluded(origin: string): Promise<string[]> {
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
  return ignored.map((name) => name.slice('./'.length));
}

/** Copies the files among `listed`, except for secret ones, and returns the names of both. Nothing is replaced. */
export async function copyFromOrigin(origin: string, checkout: string, listed: string[]): Promise<string[]> {
  const names = listed.filter((name) => !name.endsWith('/'));
  for (const name of names) if (!isSecretFile(origin, name)) await copyOne(origin, checkout, nameAsText(name));
  return names;
}

export async function copyOne(origin: string, checkout: string, name: string): Promise<void> {
  if (await makeFolders(checkout, dirname(name)))
    await copyEntry(join(origin, name), join(checkout, name)).catch(ignoring('EEXIST'));
}

async function copyEntry(from: string, to: string): Promise<void> {
  if ((await lstat(from)).isSymbolicLink()) await symlink(await readlink(from), to);
  else await copyFile(from, to, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE);
}
