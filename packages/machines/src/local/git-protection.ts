/** Lets a command commit, but not choose what the user's own git will run, nor move Brood's refs. */
import { lstatSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type AccessPolicy, type PathRule, ruleAt } from './access-policy.ts';
import { inFolder } from './file-ref.ts';
import { commonFolderOf, gitFolderOf } from './git-folder.ts';
import { protectOwnRefs } from './own-refs.ts';
import { statsOf } from './paths.ts';

/** In a git folder, these name programs for git to run. */
const GIT_SETTINGS = ['config', 'hooks', 'config.worktree', 'commondir'];
/** These hold more git folders. A managed worktree starts without them, so there they hold only the child's own. */
const INNER_GIT_FOLDERS = ['modules', 'worktrees'];
/** The state of the main checkout, which is not a linked worktree's to change. */
const MAIN_CHECKOUT = ['HEAD', 'index', 'rebase-merge', 'rebase-apply', 'sequencer'];
const LINKED_SETTINGS = ['commondir', 'gitdir', 'config.worktree', 'modules'];

const entryAt = (path: string) => lstatSync(path, { throwIfNoEntry: false });
const presentIn = (folder: string, names: string[]) => names.map((name) => join(folder, name)).filter(entryAt);

export interface Repositories {
  /** The parts of root's repository outside the policy's folders. */
  gitMounts: PathRule[];
  /** The checkouts at any depth in root. */
  checkouts: string[];
  /** A managed worktree has only its own branch, and copies of refs. */
  isWorktree: boolean;
}

export function protectGit(
  policy: AccessPolicy,
  { gitMounts, checkouts, isWorktree }: Repositories,
): { rules: PathRule[]; afterEnd(): void } {
  const isWritable = (path: string) => (policy.accessAt(path) ?? ruleAt(gitMounts, path)?.access) === 'write';
  const readOnly = (paths: string[]) => paths.filter(isWritable).map((path): PathRule => ({ path, access: 'read' }));
  const dotGit = join(policy.root, '.git');
  const pointer = entryAt(dotGit)?.isFile() ? [dotGit] : [];
  const own = gitFolderOf(policy.root);
  const common = commonFolderOf(own);
  // A command can redirect a `.git` that is a link, so what was mounted for it may be another folder by now.
  const stale = gitMounts.map(({ path }) => path).filter((path) => path !== common);
  const gitFolders = checkouts.map((checkout) => join(checkout, '.git')).filter((path) => statsOf(path)?.isDirectory());
  const refs = (isWorktree ? [] : [...new Set([common, ...gitFolders])])
    .filter(isWritable)
    .flatMap((folder) => protectOwnRefs(folder, folder !== common));
  if (!isWritable(common) || !entryAt(common)?.isDirectory()) {
    return { rules: readOnly([...pointer, ...stale, ...refs]), afterEnd() {} };
  }

  const isLinked = own !== common;
  if (!entryAt(join(common, 'hooks'))) tryInFolder(common, 'hooks', (path) => mkdirSync(path));
  // Git reads these if an extension is on, as it is in any sparse checkout.
  const config = join(common, 'config');
  if (entryAt(config)?.isFile() && /worktreeConfig/i.test(readFileSync(config, 'latin1'))) {
    for (const folder of new Set([own, common]))
      tryInFolder(folder, 'config.worktree', (path) => writeFileSync(path, '', { flag: 'wx' }));
  }
  const settings = [
    ...presentIn(common, GIT_SETTINGS),
    ...(isWorktree && !isLinked ? [] : presentIn(common, INNER_GIT_FOLDERS)),
    ...(isLinked ? [...presentIn(common, MAIN_CHECKOUT), ...presentIn(own, LINKED_SETTINGS)] : []),
  ];
  // A mount cannot hold a link in place, or keep a missing file missing.
  const canProtectEach = settings.includes(config) && !settings.some((path) => entryAt(path)?.isSymbolicLink());
  const reopened: PathRule[] = isLinked && canProtectEach ? [{ path: own, access: 'write' }] : [];
  return {
    rules: [...readOnly([...pointer, ...stale, ...refs, ...(canProtectEach ? settings : [common])]), ...reopened],
    afterEnd() {
      // This file would send git elsewhere for its settings and hooks. Git never adds one to an existing folder.
      if (!settings.includes(join(common, 'commondir')))
        tryInFolder(common, 'commondir', (path) => rmSync(path, { force: true }));
    },
  };
}

const tryInFolder = (folder: string, name: string, act: (path: string) => void) =>
  inFolder(folder, (path) => act(join(path, name)));
