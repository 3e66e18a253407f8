/** Gives a checkout the repository's hooks, for the child's own git to run inside its sandbox. */
import { appendFile, copyFile, mkdir, readdir, symlink } from 'node:fs/promises';
import { join, relative, resolve } from 'node:path';
import {
  entryAt,
  gitDirOf,
  gitList,
  namesIn,
  quoted,
  readSmallFile,
  realPathOf,
  type Settings,
  within,
} from '@brood/git';
import type { Worktree } from './worktree.ts';
import { copyFromOrigin } from './worktree-include.ts';

type From = Pick<Worktree, 'gitDir' | 'origin'>;

/** A child never pushes or receives, and hooks for that often hold the keys to a deployment. */
const NOT_FOR_CHILDREN = /\.sample$|^(pre-push|(pre|post|proc)-receive|(post-)?update|push-to-checkout)\b/;
const HOOK_NAME = /^((pre|post)-[a-z-]+|(prepare-)?commit-msg|applypatch-msg|reference-transaction)$/;

/** Returns the untracked files that it copied among the working files, named as `gitList` does. */
export async function copyHooks(checkout: string, from: From, { hooksPath }: Settings): Promise<string[]> {
  const named = hooksPath ? resolve(from.origin, hooksPath.path) : join(from.gitDir, 'hooks');
  const folder = (await realPathOf(named)) ?? named;
  const inProject = amongWorkingFiles(from, folder);
  if (inProject === undefined) {
    const isTrusted = hooksPath?.isOperators === true || within(from.gitDir, folder) !== undefined;
    if (await namesIn(folder)) await copyFolder(folder, join(checkout, '.git/hooks'), isTrusted);
    return [];
  }

  await appendFile(join(checkout, '.git/config'), `[core]\n\thooksPath = ${quoted(inProject || '.')}\n`);
  const gitDir = inProject && (await gitDirOf(from.origin).catch(() => undefined));
  if (!gitDir) return [];
  // Husky and the like generate their part of the folder, and have git ignore it.
  const args = ['ls-files', '-z', '--others', '--', `:(literal)${inProject}`];
  return copyFromOrigin(from.origin, checkout, await gitList({ gitDir, workTree: from.origin }, args));

  /** An agent can have made a link or a setting that leads anywhere, so from elsewhere only hook scripts are taken. */
  async function copyFolder(source: string, target: string, isTrusted: boolean): Promise<void> {
    for (const entry of await readdir(source, { withFileTypes: true })) {
      if (NOT_FOR_CHILDREN.test(entry.name)) continue;
      const [path, copy] = [join(source, entry.name), join(target, entry.name)];
      const real = await realPathOf(path).catch(() => undefined);
      if (!real) continue;
      const linked = entry.isSymbolicLink() ? amongWorkingFiles(from, real) : undefined;
      const isTaken = isTrusted && within(folder, real) !== undefined;
      if (linked !== undefined) {
        await symlink(relative(target, join(checkout, linked)), copy);
      } else if (entry.isDirectory()) {
        if (isTaken) await mkdir(copy).then(() => copyFolder(path, copy, isTrusted));
      } else if (isTaken ? (await entryAt(real))?.isFile() : HOOK_NAME.test(entry.name) && (await isScript(real))) {
        await copyFile(real, copy);
      }
    }
  }
}

function amongWorkingFiles({ origin, gitDir }: From, path: string): string | undefined {
  return within(gitDir, path) === undefined ? within(origin, path) : undefined;
}

async function isScript(path: string): Promise<boolean> {
  const isExecutable = ((await entryAt(path))?.mode ?? 0) & 0o100;
  return Boolean(isExecutable && (await readSmallFile(path).catch(() => undefined))?.startsWith('#!'));
}
