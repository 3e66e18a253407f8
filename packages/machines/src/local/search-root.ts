// Ripgrep runs outside the sandbox, so that a search needs none. It follows no symlink as it walks, but a command could
// swap one in meanwhile. So the walk only suggests names, and each file is then opened and checked as `read` does.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readlinkSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { text } from 'node:stream/consumers';
import { ripgrepError, ripgrepPath, SEARCH_TIMEOUT_MS, type SearchRoot } from '../search/search.ts';
import type { AccessPolicy } from './access-policy.ts';
import type { FileRef } from './file-ref.ts';
import { isWithin } from './paths.ts';

export function localSearchRoot(
  policy: AccessPolicy,
  { realPath, isFolder, mounts }: { realPath: string; isFolder: boolean; mounts: string[] },
  signal: AbortSignal,
): SearchRoot {
  const self = process.platform === 'linux' && readlinkSync('/proc/self');
  // Ripgrep opens our descriptor, whatever has become of the name.
  const forChild = ({ stablePath }: FileRef) => (self ? stablePath.replace('self', self) : stablePath);
  return {
    isFolder,
    mounts: mounts.map((mount) => relative(realPath, mount)),
    walkArgs: [...excludingHidden(policy, realPath), ...ignoreFileArgs(policy, realPath)],
    async ripgrep(args, onOutput, mount = '') {
      const folder = policy.view.open(isFolder ? join(realPath, mount) : '/');
      await runRipgrep(args, forChild(folder), onOutput, signal).finally(folder.release);
    },
    open(name) {
      const file = openListed(policy, join(realPath, name));
      return file && { ...file, path: forChild(file) };
    },
  };
}

function openListed(policy: AccessPolicy, path: string): FileRef | undefined {
  let file: FileRef;
  try {
    file = policy.view.open(path);
  } catch (error) {
    // Any other failure means that the file has gone since the walk.
    if (/^E[MN]FILE$/.test((error as NodeJS.ErrnoException).code ?? '')) throw error;
    return undefined;
  }
  const isReadable = (policy.accessAt(path) ?? 'hidden') !== 'hidden' && !policy.secrets?.hides(path);
  if (file.realPath === path && file.stats.isFile() && isReadable) return file;
  file.release();
  return undefined;
}

const excludingHidden = ({ rules }: AccessPolicy, folder: string): string[] =>
  rules
    .filter(({ path, access }) => access === 'hidden' && isWithin(folder, path))
    .map(({ path }) => `--glob=!/${relative(folder, path).replace(/[\\*?[\]{} ]/g, '\\$&')}`);

/**
 * In a repository, ripgrep reads ignore files as git does. Outside one it must be told to. A folder inside the data
 * folder, such as a guest's workspace, is no part of a repository around that, which ignores all of it.
 */
function ignoreFileArgs(policy: AccessPolicy, folder: string): string[] {
  for (let path = folder; ; path = dirname(path)) {
    if (policy.accessAt(path) === 'hidden') return ['--no-require-git', '--no-ignore-parent'];
    if (existsSync(join(path, '.git'))) return [];
    if (path === '/') return ['--no-require-git'];
  }
}

async function runRipgrep(args: string[], cwd: string, onOutput: (chunk: Buffer) => boolean, signal: AbortSignal) {
  const program = await ripgrepPath();
  signal.throwIfAborted();
  // A folder that is mounted in the sandbox has no path outside it, and then ripgrep goes by PWD.
  const child = spawn(program, args, { cwd, env: { PWD: cwd }, stdio: ['ignore', 'pipe', 'pipe'], signal });
  const ended = once(child, 'close');
  const timer = setTimeout(() => child.kill(), SEARCH_TIMEOUT_MS);
  const read = async () => {
    for await (const chunk of child.stdout) if (!onOutput(chunk)) return false;
    return true;
  };
  try {
    await Promise.race([once(child, 'spawn'), ended]);
    const [readAll, complaint, [, killedBy]] = await Promise.all([read(), text(child.stderr), ended]);
    if (!readAll) return;
    if (killedBy) throw new Error(`The search did not end within ${SEARCH_TIMEOUT_MS / 1000} s. Narrow it with path.`);
    if (complaint) throw ripgrepError(complaint);
  } finally {
    clearTimeout(timer);
    child.kill();
  }
}
