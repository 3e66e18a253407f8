// The programs on the operator's PATH, and the parts of their installations that a sandbox must mount to run them.
import { existsSync, readlinkSync, statSync } from 'node:fs';
import { basename, delimiter, dirname, isAbsolute, join, resolve } from 'node:path';
import { entriesOf, isWithin, resolveSymlinks } from '../paths.ts';
import { PROGRAM_FOLDERS } from '../system-files.ts';
import { findVersionManagers } from './version-managers.ts';

/** What programs need of their installation prefix. Settings, in `etc` or at its top, may hold credentials. */
const PREFIX_PARTS = /^(lib(32|64|exec)?|include|share|Cellar|pyvenv\.cfg|\w+(-\w+)?-linux-\w+)$/;
/** Files that mark a prefix, and what more it needs. */
const SPECIAL_PREFIXES = {
  'pkg/tool': ['pkg', 'src', 'VERSION', 'go.env'],
  'lib/modules': ['conf', 'jmods', 'release'],
  'bin/m2.conf': ['boot', 'conf/logging'],
  'conda-meta': ['ssl', 'compiler_compat'],
  Cellar: ['opt'],
};
const PROGRAMS_ONLY = /^(s?bin|shims)$/;
/** Each is a mount, and bubblewrap takes 9,000 arguments at most. */
const MAX_LOOSE_PROGRAMS = 100;

export interface Toolchains {
  /** The operator's PATH, less the folders that are not mounted. */
  searchPath: string[];
  /** Real paths, none inside another. */
  readable: string[];
  /** Files inside those that may hold credentials. */
  hidden: string[];
  /** Other names by which the programs know those paths. */
  links: { path: string; target: string }[];
  env: Record<string, string>;
}

/** `untrusted` are the real paths of folders that agents write to. A link there could lead anywhere, so none is followed. */
export function findToolchains(env: NodeJS.ProcessEnv, home: string, untrusted: string[]): Toolchains {
  const realHome = resolveSymlinks(home);
  const managers = findVersionManagers(env, home);
  const readable = new Set<string>();
  const links = new Map<string, string>();
  const isShown = (path: string) => [...PROGRAM_FOLDERS, ...readable].some((folder) => isWithin(folder, path));
  const isUntrusted = (path: string) => untrusted.some((folder) => isWithin(folder, path));
  const isForeign = (path: string) => isUntrusted(path) || isInProject(path, realHome);

  function show(path: string): void {
    const real = resolveSymlinks(path);
    if (!existsSync(real) || isWithin(real, realHome) || isUntrusted(path) || isUntrusted(real)) return;
    if (!isShown(real)) readable.add(real);
    if (real !== path) links.set(path, real);
  }

  function showPrefix(prefix: string): void {
    if (isWithin(prefix, realHome)) return;
    const parts = entriesOf(prefix).map(({ name }) => name);
    // ~/.local/share is every application's data.
    const usual = parts.filter(
      (name) => PREFIX_PARTS.test(name) && join(prefix, name) !== join(realHome, '.local/share'),
    );
    const special = Object.entries(SPECIAL_PREFIXES).filter(([mark]) => existsSync(join(prefix, mark)));
    for (const part of [...usual, ...special.flatMap(([, more]) => more)]) show(join(prefix, part));
  }

  const hidden = [...managers.hidden];
  function showFolderOfPrograms(folder: string): void {
    if (isShown(folder)) return;
    show(folder);
    const dotFiles = entriesOf(folder).filter((entry) => entry.name.startsWith('.') && !entry.isSymbolicLink());
    hidden.push(...dotFiles.map(({ name }) => join(folder, name)).filter((path) => !isProgram(path)));
    showPrefix(dirname(folder));
  }

  /** A link on the PATH, as pipx, uv and Homebrew make them. */
  function showTargetOf(link: string): void {
    const program = resolveSymlinks(link);
    const firstTarget = resolve(dirname(link), readlinkSync(link));
    if (!isProgram(program) || [firstTarget, program].some((path) => !isShown(path) && isForeign(path))) return;
    const store = /^\/nix\/store(?=\/)|^.*?\/node_modules(?=\/)/.exec(program)?.[0];
    if (!isShown(program)) {
      if (store) show(store);
      else if (PROGRAMS_ONLY.test(basename(dirname(program)))) showFolderOfPrograms(dirname(program));
    }
    [link, firstTarget].forEach(show);
  }

  managers.folders.forEach(show);
  const searchPath = new Set<string>();
  for (const given of operatorPath(env)) {
    const folder = resolveSymlinks(given);
    if (!existsSync(folder) || (!isShown(folder) && [given, folder].some(isForeign))) continue;
    if (searchPath.has(folder)) continue;
    searchPath.add(folder);
    if (/^(\/usr)?\/s?bin$/.test(folder)) continue;
    const entries = entriesOf(folder);
    if (PROGRAMS_ONLY.test(basename(folder))) showFolderOfPrograms(folder);
    else if (!isShown(folder)) {
      // Such a folder may hold anything, so only its programs are mounted.
      const programs = entries
        .filter((entry) => entry.isFile())
        .map(({ name }) => join(folder, name))
        .filter(isProgram);
      programs.slice(0, MAX_LOOSE_PROGRAMS).forEach(show);
      if (!isWithin(folder, realHome)) show(join(folder, 'lib'));
    }
    for (const entry of entries) if (entry.isSymbolicLink()) showTargetOf(join(folder, entry.name));
  }

  const userBase = join(realHome, '.local');
  const outermost = (paths: string[]) => paths.filter((path) => !paths.some((p) => p !== path && isWithin(p, path)));
  return {
    searchPath: [...searchPath],
    readable: outermost([...readable]),
    hidden,
    links: outermost([...links.keys()])
      .filter((path) => !isShown(path))
      .map((path) => ({ path, target: links.get(path) as string })),
    env: { ...managers.env, ...(readable.has(join(userBase, 'lib')) && { PYTHONUSERBASE: userBase }) },
  };
}

/** Less what `npm start` and `npx` put before it, which is Brood's own. */
export function operatorPath({ PATH = '' }: NodeJS.ProcessEnv): string[] {
  return PATH.split(delimiter)
    .filter((folder) => isAbsolute(folder) && !folder.includes('node_modules'))
    .map((folder) => resolve(folder));
}

function isProgram(path: string): boolean {
  try {
    const stats = statSync(path);
    return stats.isFile() && (stats.mode & 0o111) !== 0;
  } catch {
    return false;
  }
}

/** An agent may be given any git checkout to work in. A hidden folder of the home, such as ~/.nvm, is an installation. */
function isInProject(path: string, home: string): boolean {
  if (path.startsWith(`${home}/.`)) return false;
  for (let folder = path; !isWithin(folder, home); folder = dirname(folder)) {
    if (existsSync(join(folder, '.git'))) return !existsSync(join(folder, 'nvm.sh'));
  }
  return false;
}
