// What commands find in place of hidden files, so that git and package managers go on working.

import { mkdirSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { shellQuoted } from '@brood/shared';
import type { PathRule } from '../access-policy.ts';
import { TEMP_MOUNT } from '../namespaces.ts';
import { checkoutAbove, GitIndexes } from './git-index.ts';
import { readRegularFile } from './kinds.ts';
import { type HiddenFile, SECRET_ADVICE } from './secret-files.ts';

/** In the shared namespaces. No command can write there. */
const FOLDER = join(TEMP_MOUNT, 'placeholders');
/** Git's own ignore file in the sandbox's home is a link to this. */
export const IGNORE_FILE = '/run/brood/ignore';

const MAX_NOTES = 3;
const REFUSED = /permission denied|EACCES|resource busy|EBUSY|read-only file system/i;

/** Runs a command in the sandbox, and gives its output if it succeeds. */
type Run = (command: string, workdir: string) => Promise<Buffer | undefined>;

export class Placeholders {
  readonly #root: string;
  readonly #byFile = new Map<string, Promise<string | undefined>>();
  #count = 0;
  #ignored = '';

  /** `root` is that of the shared namespaces. */
  constructor(root: string) {
    this.#root = root;
  }

  /** A tracked file reads as git has it, so that no commit changes it, and settings read without their credentials. */
  rulesFor(files: HiddenFile[], run: Run): Promise<PathRule[]> {
    const indexes = new GitIndexes();
    const make = async ({ path, kind }: HiddenFile) => {
      const show = `exec git -c core.fsmonitor=false cat-file --filters ${shellQuoted(`:./${basename(path)}`)}`;
      const tracked = indexes.mayTrack(path) ? await run(show, dirname(path)) : undefined;
      const rest = kind.without?.(readRegularFile(path)?.toString('latin1') ?? '');
      const content = tracked ?? (rest === undefined ? undefined : Buffer.from(rest, 'latin1'));
      return content && this.#write(`${this.#count++}`, content, statSync(path, { throwIfNoEntry: false })?.mode);
    };
    return Promise.all(
      files.map(async (file): Promise<PathRule> => {
        const key = `${file.version} ${file.path} ${'without' in file.kind}`;
        // With the temporary space full, the file is hidden all the same.
        if (!this.#byFile.has(key))
          this.#byFile.set(
            key,
            make(file).catch(() => void this.#byFile.delete(key)),
          );
        return { path: file.path, access: 'hidden', placeholder: await this.#byFile.get(key) };
      }),
    );
  }

  /** Mounts a list of hidden paths for git to ignore, or `git add -A` would fail on them, or add a placeholder. */
  ignoreArgs(root: string, paths: string[]): string[] {
    const patterns = paths
      .map((path) => `/${relative(checkoutAbove(path) ?? root, path).replace(/[\\*?[ ]/g, '\\$&')}\n`)
      .join('');
    try {
      if (patterns !== this.#ignored) this.#write('ignore', patterns);
      this.#ignored = patterns;
    } catch {
      // The temporary space is full, and the last list must do.
    }
    return this.#ignored ? ['--ro-bind', join(FOLDER, 'ignore'), IGNORE_FILE] : [];
  }

  #write(name: string, content: string | Buffer, mode = 0o644): string {
    const path = join(this.#root, FOLDER, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(`${path}.draft`, content, { mode: (mode & 0o111) | 0o644 });
    renameSync(`${path}.draft`, path);
    return join(FOLDER, name);
  }
}

/** Says why a command was refused a file. */
export function notesOnHidden(root: string, files: HiddenFile[], output: string): string[] {
  const refusals = files.length > 0 ? output.split('\n').filter((line) => REFUSED.test(line)) : [];
  return files
    .filter(({ path }) => !path.includes('.git/') && refusals.some((line) => line.includes(basename(path))))
    .slice(0, MAX_NOTES)
    .map(({ path }) => `${relative(root, path)} is a secret file, and hidden. ${SECRET_ADVICE}`);
}
