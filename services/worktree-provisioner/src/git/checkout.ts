/** Builds a checkout in an attempt's folder, where no child can reach it yet, and then puts it in place. */
import { appendFile, copyFile, mkdir, rename, stat, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { entryAt, namesIn, readSmallFile, realPathOf } from './files.ts';
import { makeGitDir, quoted } from './git-dir.ts';
import { BROOD_IDENTITY, findCommit, type GitLocation, git, gitDeduplicated, gitList } from './run-git.ts';
import { type Submodule, type Worktree, WorktreeError, type WorktreePaths } from './worktree.ts';
import { copyIncluded } from './worktree-include.ts';

export const gitLocationOf = ({ checkout }: Pick<WorktreePaths, 'checkout'>): GitLocation => ({
  gitDir: join(checkout, '.git'),
  workTree: checkout,
});

/** Fills the draft with the files of `commit`, and with those that `.worktreeinclude` names. */
export async function checkOut(
  draft: WorktreePaths,
  from: Pick<Worktree, 'gitDir' | 'origin'>,
  commit: string,
): Promise<void> {
  const location = gitLocationOf(draft);
  const [exclude] = await Promise.all([readSmallFile(join(from.gitDir, 'info/exclude')), mkdir(draft.checkout)]);
  await initCheckout(draft.checkout, from.gitDir, commit);

  // Git rereads files that are as new as the index, so the copy must be no newer than the original.
  const index = join(location.gitDir, 'index');
  const writtenAtSeconds = Math.floor((await stat(index)).mtimeMs / 1000);
  await copyFile(index, draft.index);
  await utimes(draft.index, writtenAtSeconds, writtenAtSeconds);

  await writeFile(draft.exclude, `${exclude ?? ''}\n`);
  await excludeIncluded(draft, await copyIncluded(from.origin, draft.checkout));
  await copyFile(draft.exclude, join(location.gitDir, 'info/exclude'));
}

/** Gives an empty folder the files of `commit`, and a git directory that borrows the objects of `sourceGitDir`. */
async function initCheckout(folder: string, sourceGitDir: string, commit: string): Promise<void> {
  const location = gitLocationOf({ checkout: folder });
  const settings = await readSettings(sourceGitDir);
  const config = [
    '[core]\n\tbare = false\n',
    // Packing would drop the child's own copy of whatever the user's repository has for now.
    '[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n',
    `[user]\n\tname = ${quoted(settings.name)}\n\temail = ${quoted(settings.email)}\n`,
  ];
  await makeGitDir(location.gitDir, sourceGitDir, commit, config.join(''));
  await git(location, ['read-tree', '--reset', '-u', commit]).catch((cause: Error) => {
    const hint = settings.isPartialClone ? ' It is a partial clone, and Brood does not fetch what it lacks.' : '';
    throw new WorktreeError(`Cannot check out ${commit} from ${sourceGitDir}.${hint} ${cause.message}`, { cause });
  });
}

/** Skips a submodule whose folder the child has since removed, or whose commit the user no longer has. */
export async function checkOutSubmodules(draft: WorktreePaths, submodules: Submodule[] = []): Promise<void> {
  for (const { path, gitDir, commit } of submodules) {
    const folder = join(draft.checkout, path);
    const isWaiting = (await realPathOf(folder)) === folder && (await namesIn(folder))?.length === 0;
    if (isWaiting && (await entryAt(gitDir)) && (await findCommit({ gitDir }, commit)))
      await initCheckout(folder, gitDir, commit);
  }
}

async function readSettings(gitDir: string) {
  const wanted = String.raw`^(user\.(name|email)|remote\..*\.promisor)$`;
  const found = await gitDeduplicated({ gitDir, withUserConfig: true }, ['config', '-z', '--get-regexp', wanted], {
    mayFindNothing: true,
  });
  const settings = new Map(found.split('\0').map((entry) => entry.split('\n', 2) as [string, string | undefined]));
  return {
    name: settings.get('user.name') || BROOD_IDENTITY.name,
    email: settings.get('user.email') || BROOD_IDENTITY.email,
    isPartialClone: [...settings.keys()].some((key) => key.endsWith('.promisor')),
  };
}

export const excludePatternFor = (name: string): string =>
  `/${name.replace(/[\\*?[ ]/g, '\\$&').replace(/[\r\n]/g, '?')}\n`;

/** Included files are often secrets. They stay out of commits and snapshots even if the base does not ignore them. */
async function excludeIncluded(draft: WorktreePaths, included: string[]): Promise<void> {
  if (included.length === 0) return;
  const exposed = new Set(await listUntracked(gitLocationOf(draft), draft.exclude));
  const patterns = included.filter((name) => exposed.has(name)).map(excludePatternFor);
  await appendFile(draft.exclude, patterns.join(''), 'latin1');
}

export const listUntracked = (location: GitLocation, excludeFile: string): Promise<string[]> =>
  gitList(location, ['ls-files', '-z', '--others', '--exclude-standard', `--exclude-from=${excludeFile}`]);

/** `head` is a commit, or the name of a ref. */
export async function writeRefs(draft: WorktreePaths, head: string, refs: Record<string, string>): Promise<void> {
  const { gitDir } = gitLocationOf(draft);
  const lines = Object.entries(refs).map(([ref, commit]) => `${commit} ${ref}\n`);
  await writeFile(join(gitDir, 'packed-refs'), lines.join(''), 'latin1');
  await writeFile(join(gitDir, 'HEAD'), head.startsWith('refs/') ? `ref: ${head}\n` : `${head}\n`, 'latin1');
}

/** Moves a draft into place. The checkout goes last, so if it exists the rest does. Fails if it exists already. */
export async function publish(draft: WorktreePaths, paths: WorktreePaths, worktree: Worktree): Promise<void> {
  await writeFile(draft.record, JSON.stringify(worktree));
  await mkdir(paths.folder, { recursive: true });
  await Promise.all((['record', 'index', 'exclude'] as const).map((file) => rename(draft[file], paths[file])));
  await rename(draft.checkout, paths.checkout);
}
