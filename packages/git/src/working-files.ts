/**
 * Reads a checkout's files into a tree, as `git add --all` would. That command runs git inside each submodule, under
 * the submodule's own configuration. The location's index is changed, so it must be a copy.
 */
import { type GitLocation, gitLine, gitList } from './run-git.ts';

export const SUBMODULE_MODE = '160000';

/** Names are in `latin1`. */
interface Changes {
  deleted: string[];
  changed: string[];
  untracked: string[];
}

/** A partial clone may lack the files that a sparse checkout leaves out. */
export const writeTree = (location: GitLocation): Promise<string> => gitLine(location, ['write-tree', '--missing-ok']);

export async function updateIndex(location: GitLocation, flags: string[], names: string[]): Promise<void> {
  if (names.length > 0) await gitList(location, ['update-index', ...flags, '-z', '--stdin'], names);
}

/** A name that ends in a slash is a nested repository. */
export function listUntracked(location: GitLocation, excludeFile: string, folder = ''): Promise<string[]> {
  const args = ['ls-files', '-z', '--others', '--exclude-standard', `--exclude-from=${excludeFile}`];
  return gitList(location, folder ? [...args, '--', `:(literal)${folder}`] : args);
}

/** How the files differ from the index. Untracked ones are looked for in `folder`, by default everywhere. */
export async function listChanges(
  location: GitLocation,
  submodules: string[],
  excludeFile: string,
  folder?: string,
): Promise<Changes & { nested: string[] }> {
  await updateIndex(location, ['--assume-unchanged'], submodules);
  const [differing, others] = await Promise.all([
    gitList(location, ['diff-files', '-z', '--name-status', '--ignore-submodules=all']),
    listUntracked(location, excludeFile, folder),
  ]);
  // Each name follows its status.
  const namesThat = (areDeleted: boolean) =>
    differing.filter((_, at) => at % 2 === 1 && (differing[at - 1] === 'D') === areDeleted);
  const isRepository = (name: string) => name.endsWith('/');
  return {
    deleted: namesThat(true),
    changed: namesThat(false),
    untracked: others.filter((name) => !isRepository(name)),
    nested: others.filter(isRepository),
  };
}

/** Returns the tree that the index then holds. */
export async function stageChanges(location: GitLocation, { deleted, changed, untracked }: Changes): Promise<string> {
  await updateIndex(location, ['--force-remove'], deleted);
  await updateIndex(location, ['--add', '--remove', '--replace'], [...changed, ...untracked]);
  return writeTree(location);
}
