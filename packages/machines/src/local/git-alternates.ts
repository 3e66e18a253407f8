/** The object folders that a clone made with `--shared` or `--reference` borrows from. */
import { execFile } from 'node:child_process';
import { existsSync, lstatSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { firstCommandAt } from './first-commands.ts';
import { readPointer } from './git-folder.ts';
import { resolveSymlinks } from './paths.ts';
import { findProgram } from './system-files.ts';

/** `git clone` writes the list as soon as it has made the git folder. */
const WRITTEN_BY_CLONE_MS = 3000;
/** Walking the history of the largest repositories takes a fraction of this. */
const TIMEOUT_MS = 120_000;

const known = new Map<string, Promise<string[]>>();

/**
 * A command could list any repository of the operator's, to have it mounted. So the list counts only if it is as old
 * as the repository, no command could have written it, and each lender has the first commit of its history.
 */
export async function findBorrowedObjects(gitFolder: string, marksFolder?: string): Promise<string[]> {
  const file = join(gitFolder, 'objects/info/alternates');
  const text = readPointer(file);
  if (!text) return [];
  const writtenAt = lstatSync(file).ctimeMs;
  if (writtenAt - lstatSync(gitFolder).birthtimeMs > WRITTEN_BY_CLONE_MS) return [];
  if (writtenAt > firstCommandAt(gitFolder, marksFolder)) return [];
  const key = JSON.stringify([gitFolder, text]);
  const found = known.get(key) ?? checkLenders(gitFolder, text.split('\n')).catch(() => []);
  known.set(key, found);
  if ((await found).length === 0) known.delete(key);
  return found;
}

async function checkLenders(gitFolder: string, lines: string[]): Promise<string[]> {
  const lenders = lines.map((line) => resolveSymlinks(resolve(gitFolder, 'objects', line)));
  const first = await plumbing(gitFolder, 'rev-list', '--first-parent', '--max-parents=0', 'HEAD');
  for (const lender of lenders) {
    if (!lender.endsWith('/objects') || existsSync(join(lender, 'info/alternates'))) return [];
    await plumbing(dirname(lender), 'cat-file', '-e', `${first}^{commit}`);
  }
  return lenders;
}

/** For commands that read only objects and refs, and so start no configured program. */
async function plumbing(gitFolder: string, ...args: string[]): Promise<string> {
  const env = { GIT_DIR: gitFolder, GIT_CONFIG_NOSYSTEM: '1', GIT_ALLOW_PROTOCOL: '', GIT_NO_REPLACE_OBJECTS: '1' };
  const { stdout } = await promisify(execFile)(findProgram('git') ?? 'git', args, { env, timeout: TIMEOUT_MS });
  return stdout.trim();
}
