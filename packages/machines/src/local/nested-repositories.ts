/**
 * Disables the hooks and settings that a command adds where no mount can stop it: in a repository that it makes, or
 * one further down, which it must be able to delete. The user's own `git status` would run them, outside the sandbox.
 */
import { chmodSync, lstatSync, readlinkSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import type { AccessPolicy } from './access-policy.ts';
import { inFolder } from './file-ref.ts';
import { formatConfig, isHarmless, parseConfig, type Setting } from './git-config.ts';
import { belongsToGit, followPointer, gitFolderOf, readPointer } from './git-folder.ts';
import { entriesOf, statsOf } from './paths.ts';
import { mayHaveSubmoduleIn } from './secrets/git-index.ts';
import { INSTALLED_FOLDERS, readRegularFile } from './secrets/kinds.ts';

const DISABLED = '.brood-disabled';
const MAX_NAMED = 5;

/** A file through which git may come to run a program. */
interface Suspect {
  path: string;
  /** Stays the same if its repository is moved. */
  id: string;
  content: Buffer;
  /** Only its new settings need to go. */
  isConfig?: boolean;
  /** It only leads to a git folder that is checked too. */
  isSafe?: boolean;
}

type IsWritable = (path: string) => boolean;

export class NestedRepositories {
  readonly #policy: AccessPolicy;
  /** What there was when no command last ran, and so is the user's. */
  #before = new Map<string, Buffer>();
  #running = 0;
  #checks: Promise<unknown> = Promise.resolve();

  constructor(policy: AccessPolicy) {
    this.#policy = policy;
  }

  /** Call it as a command starts, and its result once that has ended. That resolves to notes for the model. */
  watch(checkouts: string[], isWritable: IsWritable): () => Promise<string[]> {
    if (this.#running === 0)
      this.#before = new Map(this.#suspects(checkouts, isWritable).map(({ id, content }) => [id, content]));
    this.#running++;
    return () => {
      const check = this.#checks
        .then(() => this.#disableNew(isWritable))
        .catch((error: Error) => [`The workspace's repositories could not be checked: ${error.message}`])
        .finally(() => this.#running--);
      this.#checks = check;
      return check;
    };
  }

  async #disableNew(isWritable: IsWritable): Promise<string[]> {
    const checkouts = await this.#findCheckouts();
    const disabled: string[] = [];
    for (const { path, id, content, isConfig, isSafe } of this.#suspects(checkouts, isWritable)) {
      if (isSafe) this.#before.set(id, content);
      const before = this.#before.get(id);
      if (before?.equals(content)) continue;
      const name = relative(this.#policy.root, path);
      const settings = isConfig ? await parseConfig(content) : undefined;
      if (!settings) {
        if (disable(path)) disabled.push(name);
        continue;
      }
      const known = new Set(before && (await parseConfig(before))?.map((setting) => JSON.stringify(setting)));
      // Each submodule names its checkout. Any other folder could be one that has not been looked through.
      const namesCheckout = ({ key, value = '' }: Setting) =>
        key === 'core.worktree' &&
        checkouts.includes(followPointer(dirname(path), Buffer.from(value, 'latin1').toString()));
      const { kept = [], dropped } = Object.groupBy(settings, (setting) =>
        isHarmless(setting) || known.has(JSON.stringify(setting)) || namesCheckout(setting) ? 'kept' : 'dropped',
      );
      if (dropped && disable(path, formatConfig(kept)))
        for (const { key } of dropped) disabled.push(`${key} in ${name}`);
    }
    if (disabled.length === 0) return [];
    const more = disabled.length > MAX_NAMED ? ` and ${disabled.length - MAX_NAMED} more` : '';
    return [
      `Disabled ${disabled.slice(0, MAX_NAMED).join(', ')}${more}, because the user's git could run what they name outside the sandbox. Each file is kept as NAME${DISABLED}, which the user can rename. For a setting of your own, use git -c or git config --global.`,
    ];
  }

  /** Installed packages are too many to look through each time, and git enters them only for a submodule. */
  async #findCheckouts(): Promise<string[]> {
    const { checkouts = [] } = (await this.#policy.secrets?.scan()) ?? {};
    const isEntered = (checkout: string) => mayHaveSubmoduleIn(checkout, [...INSTALLED_FOLDERS, '.git']);
    return checkouts.some(isEntered)
      ? ((await this.#policy.secrets?.scan({ isWhole: true }))?.checkouts ?? [])
      : checkouts;
  }

  #suspects(checkouts: string[], isWritable: IsWritable): Suspect[] {
    const suspects = checkouts.flatMap((checkout) => {
      const own = gitFolderOf(checkout);
      const common = followPointer(own, readPointer(join(own, 'commondir')) ?? '.');
      return [
        ...this.#pointerAt(join(checkout, '.git'), own, isWritable),
        ...this.#pointerAt(join(own, 'commondir'), common, isWritable),
        ...[join(common, 'config'), join(own, 'config.worktree')].filter(isWritable).flatMap(configAt),
        ...[join(common, 'hooks')].filter(isWritable).flatMap(hooksIn),
      ];
    });
    return [...new Map(suspects.map((one) => [one.path, one])).values()].filter(({ path }) => isWritable(path));
  }

  #pointerAt(path: string, target: string, isWritable: IsWritable): Suspect[] {
    const stats = statsOf(path);
    if (!stats || stats.isDirectory()) return [];
    // A read-only folder goes unchecked, and between commands file tools can write to one that is not named as git's.
    const isSafe = stats.isFile() && isWritable(target) && belongsToGit(this.#policy.root, target);
    return [{ path, id: idOf(path), content: Buffer.from(target), isSafe }];
  }
}

const idOf = (path: string): string => `${statsOf(dirname(path))?.ino} ${basename(path)}`;

function suspectAt(path: string): Suspect {
  const stats = statsOf(path);
  const content = stats?.isSymbolicLink() ? readlinkSync(path, 'buffer') : readRegularFile(path);
  return { path, id: idOf(path), content: content ?? Buffer.from(`${stats?.ctimeMs}`) };
}

function configAt(path: string): Suspect[] {
  const stats = statsOf(path);
  return stats ? [{ ...suspectAt(path), isConfig: stats.isFile() }] : [];
}

function hooksIn(folder: string): Suspect[] {
  const stats = statsOf(folder);
  if (!stats) return [];
  // Git runs the hooks in a folder that cannot be listed.
  if (!stats.isDirectory() || !(stats.mode & 0o400)) return [suspectAt(folder)];
  return entriesOf(folder)
    .filter((entry) => !entry.name.includes('.') && !entry.isDirectory())
    .map(({ name }) => join(folder, name))
    .filter((path) => (statsOf(path)?.mode ?? 0) & 0o111)
    .map(suspectAt);
}

function disable(path: string, replacement?: Buffer): boolean {
  return inFolder(dirname(path), (folder) => {
    const file = join(folder, basename(path));
    chmodSync(folder, (statSync(folder).mode & 0o7777) | 0o700);
    rmSync(file + DISABLED, { recursive: true, force: true });
    renameSync(file, file + DISABLED);
    if (replacement) writeFileSync(file, replacement, { flag: 'wx', mode: lstatSync(file + DISABLED).mode & 0o666 });
  });
}
