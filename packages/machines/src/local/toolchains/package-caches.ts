// Where package managers keep what they have downloaded. An offline build needs it, and it is not in the project.
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { resolveSymlinks } from '../paths.ts';

export interface PackageCache {
  /** From the sandbox's home: where its tool looks by default. */
  path: string;
  /** The operator's own, if there is one. */
  source?: string;
}

const PNPM_STORE = '.local/share/pnpm/store';

/** `goSettings` is the text of the file that `go env -w` writes. */
export function findPackageCaches(env: NodeJS.ProcessEnv, home: string, goSettings: string): PackageCache[] {
  const go = (name: string) => env[name] || new RegExp(`^${name}=(.+)`, 'm').exec(goSettings)?.[1];
  const cargo = env.CARGO_HOME || join(home, '.cargo');
  const gradle = env.GRADLE_USER_HOME || join(home, '.gradle');
  const pnpm = env.PNPM_HOME || join(env.XDG_DATA_HOME || join(home, '.local/share'), 'pnpm');
  const cache = env.XDG_CACHE_HOME || join(home, '.cache');
  // None may lie in another, where a command could put a link on the way to its mount point.
  const sources = {
    // Enough for `npm ci`. The index beside it can hold a request's URL and headers, credentials included.
    '.npm/_cacache/content-v2': join(env.npm_config_cache || join(home, '.npm'), '_cacache/content-v2'),
    '.cargo/registry': join(cargo, 'registry'),
    '.cargo/git': join(cargo, 'git'),
    'go/pkg/mod': go('GOMODCACHE') || join(go('GOPATH')?.split(delimiter)[0] || join(home, 'go'), 'pkg/mod'),
    '.m2/repository': join(home, '.m2/repository'),
    '.gradle/caches/modules-2': join(gradle, 'caches/modules-2'),
    '.gradle/wrapper/dists': join(gradle, 'wrapper/dists'),
    '.cache/node/corepack': env.COREPACK_HOME || join(cache, 'node/corepack'),
    [PNPM_STORE]: join(pnpm, 'store'),
    '.local/share/pnpm/.tools': join(pnpm, '.tools'),
    '.cache/ms-playwright': join(cache, 'ms-playwright'),
    // Not the operator's, which holds the code of all their projects.
    '.cache/go-build': '',
  };
  return Object.entries(sources).map(([path, source]) => ({
    path,
    source: existsSync(source) ? resolveSymlinks(source) : undefined,
  }));
}

/**
 * pnpm installs everything again when its store has another path than last time, so the sandbox's goes by the name of
 * the operator's. Told nothing, it would make one in the project.
 */
export function pnpmSettings(caches: PackageCache[], home: string, canLink: (path: string) => boolean) {
  const target = join(home, PNPM_STORE);
  const source = caches.find(({ path }) => path === PNPM_STORE)?.source;
  const path = source && canLink(source) ? source : target;
  return {
    links: path === target ? [] : [{ path, target }],
    // Up to version 10 it reads the file, and from 11 the variable.
    files: { '.config/pnpm/rc': `store-dir=${path}\n` },
    env: { pnpm_config_store_dir: path },
  };
}
