// All that a sandbox takes from the operator's account: toolchains, package caches and package managers' settings.
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import type { Agent, Config } from '@brood/shared';
import type { AccessPolicy, PathRule } from '../access-policy.ts';
import { isWithin, resolveSymlinks } from '../paths.ts';
import { NODE_LINKS_FOLDER, type SystemFiles } from '../system-files.ts';
import { findToolchains, operatorPath, type Toolchains } from './find-toolchains.ts';
import { findPackageCaches, type PackageCache, pnpmSettings } from './package-caches.ts';
import { goSettingsOf, readPackageSettings } from './package-settings.ts';

export interface ToolOptions {
  /** The environment that Brood was started in. Only what names a toolchain, a registry or a certificate is passed on. */
  operatorEnv: NodeJS.ProcessEnv;
  /** Folders that agents write to, besides the machine's own. No toolchain is taken from them. */
  workspaces?: string[];
  /** They may hold private packages. */
  withCaches?: boolean;
  /** Leaves out the package managers' settings, since nothing tells a token in a registry's URL from the rest of its path. */
  withoutRegistries?: boolean;
  /** More files and folders that commands can read. */
  paths?: string[];
  /** More variables. A PATH goes before the operator's. */
  env?: Record<string, string>;
}

export interface OperatorTools {
  /** The system's files, and the toolchains. */
  system: SystemFiles;
  searchPath: string[];
  env: Record<string, string>;
  /** Contents by path from the sandbox's home. None lies in a cache, where a command could have left a link. */
  files: Record<string, string>;
  caches: PackageCache[];
}

/** The search reads many folders. A toolchain that is installed meanwhile is found after this long. */
const SEARCH_AGAIN_MS = 30_000;
const recentSearches = new Map<string, Toolchains>();

/** `isTenants`: the sandbox is that of a guest with a workspace of its own. */
export function toolOptionsOf(
  { agents, projects }: Config,
  { sandbox }: Agent,
  { withCaches, isTenants }: { withCaches: boolean; isTenants: boolean },
): ToolOptions {
  const workspaces = [
    ...[...agents.values()].map(({ workspace }) => workspace),
    ...Object.values(projects).map(({ path }) => path),
  ];
  return {
    operatorEnv: process.env,
    workspaces,
    withCaches,
    withoutRegistries: isTenants,
    paths: sandbox.paths,
    env: sandbox.env,
  };
}

export function findOperatorTools(
  policy: AccessPolicy,
  system: SystemFiles,
  options: ToolOptions | undefined,
  sandbox: { home: string; hasHostNetwork: boolean },
): OperatorTools {
  if (!options) return { system, searchPath: [NODE_LINKS_FOLDER], env: {}, files: {}, caches: [] };
  const { operatorEnv, workspaces = [], paths = [], env: { PATH = '', ...env } = {} } = options;
  const home = operatorEnv.HOME || homedir();
  const hidden = policy.rules.filter(({ access }) => access === 'hidden').map(({ path }) => path);
  // An agent that works in the home itself has all of it already.
  const holdsHome = (folder: string) => isWithin(folder, resolveSymlinks(home));
  const untrusted = [...hidden, ...workspaces.map((path) => resolveSymlinks(path))].filter((path) => !holdsHome(path));
  // A worktree lies in the hidden data folder. Leaving it out lets all worktrees share one search.
  if (!holdsHome(policy.root) && !untrusted.some((folder) => isWithin(folder, policy.root)))
    untrusted.push(policy.root);
  const toolchains = recentToolchains(operatorEnv, home, untrusted);
  const searchPath = operatorPath(operatorEnv)
    .map((folder) => resolveSymlinks(folder))
    .filter((folder) => toolchains.searchPath.includes(folder) || isWithin(policy.root, folder));
  const settings = readPackageSettings(operatorEnv, {
    home,
    homeInside: sandbox.home,
    withProxy: sandbox.hasHostNetwork,
    withoutRegistries: options.withoutRegistries,
  });

  const added = paths.map((path) => ({ path, target: checkAddedPath(path, untrusted) }));
  const readable = [...toolchains.readable, ...added.map(({ target }) => target)].filter(
    (path) => !policy.accessAt(path),
  );
  const isMounted = (path: string) =>
    [...readable, ...system.rules.map(({ path }) => path)].some((top) => isWithin(top, path));
  const isFree = (path: string) => !isMounted(path) && !policy.accessAt(path);
  const links = [...toolchains.links, ...added].filter(({ path }) => isFree(path));
  const isTrusted = (path: string) => !untrusted.some((folder) => isWithin(folder, path) || isWithin(path, folder));
  const caches = findPackageCaches(operatorEnv, home, goSettingsOf(operatorEnv, home)).map(({ path, source }) =>
    options.withCaches && source && isTrusted(source) ? { path, source } : { path },
  );
  const pnpm = pnpmSettings(caches, sandbox.home, isFree);
  const rules = (paths: string[], access: PathRule['access']) => paths.map((path) => ({ path, access }));
  return {
    system: {
      ...system,
      rules: [...system.rules, ...rules(readable, 'read'), ...rules(toolchains.hidden, 'hidden')],
      links: [...system.links, ...links, ...pnpm.links],
    },
    searchPath: [...PATH.split(':').filter(Boolean), ...searchPath],
    // rustup cannot write to its folder, and would fail over a component that the build may not need.
    env: { RUSTUP_AUTO_INSTALL: '0', ...toolchains.env, ...pnpm.env, ...settings.env, ...env },
    files: { ...settings.files, ...pnpm.files },
    caches,
  };
}

function recentToolchains(env: NodeJS.ProcessEnv, home: string, untrusted: string[]): Toolchains {
  const key = JSON.stringify([env.PATH, home, untrusted]);
  const toolchains = recentSearches.get(key) ?? findToolchains(env, home, untrusted);
  if (!recentSearches.has(key)) setTimeout(() => recentSearches.delete(key), SEARCH_AGAIN_MS).unref();
  recentSearches.set(key, toolchains);
  return toolchains;
}

/** Where a path of `sandbox.paths` leads. */
function checkAddedPath(path: string, untrusted: string[]): string {
  const target = resolveSymlinks(path);
  const refusal = (why: string) => new Error(`Commands are unavailable: sandbox.paths names ${path}, which ${why}.`);
  if (!existsSync(target)) throw refusal('does not exist');
  if (target !== path && untrusted.some((folder) => isWithin(folder, path))) {
    throw refusal('is a symbolic link in a folder that agents can change. Name its target');
  }
  return target;
}
