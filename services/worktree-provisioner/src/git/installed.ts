// The dependencies that are known as such even where git does not ignore them: shared with a worktree, and never carried.
import { dirname } from 'node:path';

export const NODE_MODULES = 'node_modules';
export const VIRTUAL_ENV_FILE = 'pyvenv.cfg';

/** Given all the untracked files of a checkout, tells which of them a package manager has installed. */
export function installedAmong(untracked: string[]): (name: string) => boolean {
  const virtualEnvs = untracked.filter((name) => name.endsWith(`/${VIRTUAL_ENV_FILE}`)).map(dirname);
  return (name) => `/${name}`.includes(`/${NODE_MODULES}/`) || virtualEnvs.some((path) => name.startsWith(`${path}/`));
}
