// What a package manager has installed in a checkout, among the things there that git does not track.
import { readdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { entryAt, type GitLocation, gitDeduplicated, gitList, nameAsText, namesIn, realPathOf } from '@brood/git';
import { NODE_MODULES, VIRTUAL_ENV_FILE } from '../git/installed.ts';

/** These count only if git ignores them, since a project may use such a name for its own work. */
const FOLDERS = ['vendor', 'vendor/bundle', 'bower_components', 'deps', 'Pods', '.yarn/cache', '.yarn/unplugged'];
/** What an install writes among the project's own files. */
const INSTALLED_FILES = [
  /(^|\/)((Cargo|Gemfile|composer|poetry|uv|yarn)\.lock|package-lock\.json|pnpm-lock\.yaml)$/,
  /(^|\/)\.pnp\.(cjs|loader\.mjs|data\.json)$/,
  /(^|\/)(\.python-version|(\w*_)?version_*\.py)$/,
  /\.((cpython-[^/]+|abi3)\.so|egg-info\/)$/,
];
/** Not worth a mount, when all else in a `node_modules` is links. */
const SMALL_FOLDERS = /^\.(bin|cache|tmp|vite(-temp)?)$/;

export interface Dependency {
  /** From the top of the checkout. */
  path: string;
  isVirtualEnv: boolean;
  /** A few files, or only links, as pnpm gives each package of a workspace. */
  isSmall: boolean;
}

/** Those of the checkout `source` that `checkout` has a place for. `gitDir` says what is tracked, and must not be a child's. */
export async function findDependencies(
  { source, gitDir }: { source: string; gitDir: string },
  checkout: string,
  moreFolders: string[],
): Promise<Dependency[]> {
  const location = { gitDir, workTree: source, withUserConfig: true };
  const listed = await gitDeduplicated(location, ['ls-files', '-z', '--others', '--directory']);
  const untracked = listed.split('\0');
  const folders = untracked.filter((name) => name.endsWith('/')).map((name) => name.slice(0, -1));
  const virtualEnvs = await filter(folders, (path) => entryAt(join(source, path, VIRTUAL_ENV_FILE)));
  const installed = untracked
    .filter((name) => INSTALLED_FILES.some((pattern) => pattern.test(name)))
    .map((name) => name.replace(/\/$/, ''));
  const named = folders.flatMap((folder) =>
    [...FOLDERS, ...moreFolders].flatMap((name) => pathNamed(folder, name) ?? []),
  );
  const paths = new Set([
    ...folders.filter((path) => basename(path) === NODE_MODULES),
    ...virtualEnvs,
    ...(await ignoredOf(location, [...named, ...installed])),
  ]);

  const usable = await filter([...paths], async (path) => {
    const [original, parent] = [join(source, path), dirname(join(checkout, path))];
    const isInAnother = paths.has(dirname(path));
    // An empty one is a mount point of the worktree that this one starts from.
    if (isInAnother || (await realPathOf(original)) !== original || (await namesIn(original))?.length === 0)
      return false;
    const hasPlace =
      (await realPathOf(parent)) === parent || (folders.includes(dirname(path)) && !(await entryAt(parent)));
    // An attempt that died may have left its mount point.
    const taken = await entryAt(join(checkout, path));
    return hasPlace && (!taken || (taken.isDirectory() && (await namesIn(join(checkout, path)))?.length === 0));
  });
  return Promise.all(
    usable.map(async (path) => ({
      path,
      isVirtualEnv: virtualEnvs.includes(path),
      isSmall: installed.includes(path) || (await holdsOnlyLinks(join(source, path))),
    })),
  );
}

/** Git lists only the topmost untracked folder, which may be either part of a name such as `vendor/bundle`. */
function pathNamed(folder: string, name: string): string | undefined {
  if (`/${folder}`.endsWith(`/${name}`)) return folder;
  return basename(folder) === dirname(name) ? join(folder, basename(name)) : undefined;
}

async function ignoredOf(location: GitLocation, paths: string[]): Promise<string[]> {
  const present = await filter(paths, (path) => entryAt(join(location.workTree as string, path)));
  if (present.length === 0) return [];
  // The dot keeps a leading colon from being read as magic.
  const names = present.map((path) => Buffer.from(`./${path}`).toString('latin1'));
  const ignored = await gitList(location, ['check-ignore', '-z', '--stdin', '--no-index'], names);
  return ignored.map((name) => nameAsText(name).slice('./'.length));
}

async function holdsOnlyLinks(folder: string): Promise<boolean> {
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (entry.isSymbolicLink() || SMALL_FOLDERS.test(entry.name)) continue;
    const isScope = entry.isDirectory() && entry.name.startsWith('@');
    if (!isScope || !(await holdsOnlyLinks(join(folder, entry.name)))) return false;
  }
  return true;
}

async function filter<T>(items: T[], test: (item: T) => Promise<unknown>): Promise<T[]> {
  const results = await Promise.all(items.map(test));
  return items.filter((_, index) => results[index]);
}
