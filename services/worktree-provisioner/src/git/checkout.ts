/** Builds a checkout in an attempt's folder, where no child can reach it yet, and then puts it in place. */
import { appendFile, copyFile, mkdir, rename, stat, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import {
  entryAt,
  findCommit,
  type GitLocation,
  git,
  gitList,
  isPartialClone,
  listUntracked,
  makeGitDir,
  namesIn,
  quoted,
  readSettings,
  realPathOf,
  type Settings,
  WorktreeError,
} from '@brood/git';
import { copyHooks } from './hooks.ts';
import { copySourceRefs } from './source-refs.ts';
import { projectOf, type Submodule, type Worktree, type WorktreePaths } from './worktree.ts';
import { copyFromOrigin, listIncluded } from './worktree-include.ts';

/** Git tries every pattern on every untracked file, so of a large ignored folder only the top files get one. */
const MAX_EXCLUDED_AGAIN = 1000;

export const gitLocationOf = ({ checkout }: Pick<WorktreePaths, 'checkout'>): GitLocation => ({
  gitDir: join(checkout, '.git'),
  workTree: checkout,
});

/** Fills the draft with the files of `commit`, those that `.worktreeinclude` names, and the repository's hooks. */
export async function checkOut(
  draft: WorktreePaths,
  from: Pick<Worktree, 'gitDir' | 'projectGitDir' | 'origin' | 'isPlaced'>,
  commit: string,
): Promise<void> {
  const location = gitLocationOf(draft);
  const project = projectOf(from);
  const [found] = await Promise.all([readSettings(project), mkdir(draft.checkout)]);
  // A machine is sent whole trees.
  const settings = from.isPlaced ? { ...found, sparse: undefined } : found;
  await initCheckout(draft.checkout, from.gitDir, commit, settings);

  const index = join(location.gitDir, 'index');
  const writtenAtSeconds = Math.floor((await stat(index)).mtimeMs / 1000);
  await copyFile(index, draft.index);
  // A child may write outside its sparse checkout, so the copy must have git look everywhere.
  if (settings.sparse) await stopSkipping({ ...location, indexFile: draft.index }, await listSkipped(location));
  // Git rereads files that are as new as the index, so the copy must be no newer than the original.
  await utimes(draft.index, writtenAtSeconds, writtenAtSeconds);

  await writeFile(draft.exclude, settings.exclude);
  const included = await copyFromOrigin(from.origin, draft.checkout, await listIncluded(from.origin));
  await excludeIncluded(draft, [...included, ...(await copyHooks(draft.checkout, project, settings))]);
  await copyFile(draft.exclude, join(location.gitDir, 'info/exclude'));
}

/** The files that a sparse checkout leaves out. */
export const listSkipped = async (location: GitLocation): Promise<string[]> =>
  (await gitList(location, ['ls-files', '-z', '-t'])).flatMap((entry) =>
    entry.startsWith('S ') ? entry.slice(2) : [],
  );

export const stopSkipping = (location: GitLocation, names: string[]): Promise<unknown> =>
  gitList(location, ['update-index', '--no-skip-worktree', '-z', '--stdin'], names);

/** Gives an empty folder the files of `commit`, and a git directory that borrows the objects of `sourceGitDir`. */
async function initCheckout(folder: string, sourceGitDir: string, commit: string, settings: Settings): Promise<void> {
  const location = gitLocationOf({ checkout: folder });
  const { name, email, sparse } = settings;
  const isPartial = await isPartialClone(sourceGitDir);
  const config = [
    '[core]\n\tbare = false\n',
    // Packing would drop the child's own copy of whatever the user's repository has for now.
    '[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n',
    `[user]\n\tname = ${quoted(name)}\n\temail = ${quoted(email)}\n`,
    sparse ? `[core]\n\tsparseCheckout = true\n\tsparseCheckoutCone = ${sparse.isCone}\n` : '',
    // Without a promisor, git refuses to commit a tree whose files it lacks. This one has no URL to fetch from.
    isPartial ? '[remote "partial-clone"]\n\tpromisor = true\n' : '',
  ];
  await makeGitDir(location.gitDir, sourceGitDir, commit, config.join(''));
  if (sparse) await writeFile(join(location.gitDir, 'info/sparse-checkout'), sparse.patterns);
  await git(location, ['read-tree', '--reset', '-u', commit]).catch((cause: Error) => {
    const hint = isPartial
      ? ' It is a partial clone, and Brood does not fetch what it lacks: check that commit out there once.'
      : '';
    throw new WorktreeError(`Cannot check out ${commit} from ${sourceGitDir}.${hint} ${cause.message}`, { cause });
  });
}

/** Skips a submodule whose folder the child has since removed, or whose commit the user no longer has. */
export async function checkOutSubmodules(draft: WorktreePaths, submodules: Submodule[] = []): Promise<void> {
  for (const { path, gitDir, commit } of submodules) {
    const folder = join(draft.checkout, path);
    const isWaiting = (await realPathOf(folder)) === folder && (await namesIn(folder))?.length === 0;
    if (isWaiting && (await entryAt(gitDir)) && (await findCommit({ gitDir }, commit)))
      await initCheckout(folder, gitDir, commit, await readSettings({ gitDir }));
  }
}

export const excludePatternFor = (name: string): string =>
  `/${name.replace(/[\\*?[ ]/g, '\\$&').replace(/[\r\n]/g, '?')}\n`;

/**
 * Included files are often secrets. They stay out of commits and snapshots even if the base does not ignore them, or
 * the child rewrites `.gitignore`.
 */
async function excludeIncluded(draft: WorktreePaths, included: string[]): Promise<void> {
  if (included.length === 0) return;
  const exposed = new Set(await listUntracked(gitLocationOf(draft), draft.exclude));
  const patterns = included
    .toSorted((a, b) => a.split('/').length - b.split('/').length)
    .filter((name, at) => at < MAX_EXCLUDED_AGAIN || exposed.has(name))
    .map(excludePatternFor);
  await appendFile(draft.exclude, patterns.join(''), 'latin1');
}

/** `head` is a commit, or the name of a ref. */
export async function writeRefs(draft: WorktreePaths, head: string, refs: Record<string, string>): Promise<void> {
  const { gitDir } = gitLocationOf(draft);
  const lines = Object.entries(refs).map(([ref, commit]) => `${commit} ${ref}\n`);
  await writeFile(join(gitDir, 'packed-refs'), lines.join(''), 'latin1');
  await writeFile(join(gitDir, 'HEAD'), head.startsWith('refs/') ? `ref: ${head}\n` : `${head}\n`, 'latin1');
}

/** Moves a draft into place. The checkout goes last, so if it exists the rest does. Fails if it exists already. */
export async function publish(draft: WorktreePaths, paths: WorktreePaths, worktree: Worktree): Promise<void> {
  await copySourceRefs(draft, worktree);
  await writeFile(draft.record, JSON.stringify(worktree));
  await mkdir(paths.folder, { recursive: true });
  await Promise.all(
    (['record', 'index', 'exclude', 'sourceRefs'] as const).map((file) => rename(draft[file], paths[file])),
  );
  await rename(draft.checkout, paths.checkout);
}
