/** Builds a checkout in an attempt's folder, where no child can reach it yet, and then puts it in place. */
import { appendFile, copyFile, mkdir, rename, stat, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { entryAt, namesIn, readSmallFile, realPathOf } from './files.ts';
import { makeGitDir, quoted } from './git-dir.ts';
import { BROOD_IDENTITY, findCommit, type GitPlace, git, gitList, gitShared } from './run-git.ts';
import { type Home, type Submodule, type Worktree, WorktreeError } from './worktree.ts';
import { copyIncluded } from './worktree-include.ts';

export const placeOf = ({ checkout }: Pick<Home, 'checkout'>): GitPlace => ({
  gitDir: join(checkout, '.git'),
  workTree: checkout,
});

/** Fills the draft with the files of `commit`, and with those that `.worktreeinclude` names. */
export async function checkOut(draft: Home, from: Pick<Worktree, 'gitDir' | 'origin'>, commit: string): Promise<void> {
  const place = placeOf(draft);
  const [exclude] = await Promise.all([readSmallFile(join(from.gitDir, 'info/exclude')), mkdir(draft.checkout)]);
  await fill(draft.checkout, from.gitDir, commit);

  // Git rereads files that are as new as the index, so the copy must be no newer than the original.
  const index = join(place.gitDir, 'index');
  const writtenAtSeconds = Math.floor((await stat(index)).mtimeMs / 1000);
  await copyFile(index, draft.index);
  await utimes(draft.index, writtenAtSeconds, writtenAtSeconds);

  await writeFile(draft.exclude, `${exclude ?? ''}\n`);
  await keepIgnored(draft, await copyIncluded(from.origin, draft.checkout));
  await copyFile(draft.exclude, join(place.gitDir, 'info/exclude'));
}

/** Gives an empty folder the files of `commit`, and a git directory that borrows the objects of `lender`. */
async function fill(folder: string, lender: string, commit: string): Promise<void> {
  const place = placeOf({ checkout: folder });
  const settings = await readSettings(lender);
  const config = [
    '[core]\n\tbare = false\n',
    // Packing would drop the child's own copy of whatever the user's repository has for now.
    '[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n',
    `[user]\n\tname = ${quoted(settings.name)}\n\temail = ${quoted(settings.email)}\n`,
  ];
  await makeGitDir(place.gitDir, lender, commit, config.join(''));
  await git(place, ['read-tree', '--reset', '-u', commit]).catch((cause: Error) => {
    const hint = settings.isPartialClone ? ' It is a partial clone, and Brood does not fetch what it lacks.' : '';
    throw new WorktreeError(`Cannot check out ${commit} from ${lender}.${hint} ${cause.message}`, { cause });
  });
}

/** Passes over one whose folder the child has since taken away, or whose commit the user no longer has. */
export async function fillSubmodules(draft: Home, submodules: Submodule[] = []): Promise<void> {
  for (const { path, gitDir, commit } of submodules) {
    const folder = join(draft.checkout, path);
    const isWaiting = (await realPathOf(folder)) === folder && (await namesIn(folder))?.length === 0;
    if (isWaiting && (await entryAt(gitDir)) && (await findCommit({ gitDir }, commit)))
      await fill(folder, gitDir, commit);
  }
}

async function readSettings(gitDir: string) {
  const wanted = String.raw`^(user\.(name|email)|remote\..*\.promisor)$`;
  const found = await gitShared({ gitDir, withUserConfig: true }, ['config', '-z', '--get-regexp', wanted], {
    mayFindNothing: true,
  });
  const settings = new Map(found.split('\0').map((entry) => entry.split('\n', 2) as [string, string | undefined]));
  return {
    name: settings.get('user.name') || BROOD_IDENTITY.name,
    email: settings.get('user.email') || BROOD_IDENTITY.email,
    isPartialClone: [...settings.keys()].some((key) => key.endsWith('.promisor')),
  };
}

/** Included files are often secrets. They stay out of commits and snapshots even if the base does not ignore them. */
async function keepIgnored(draft: Home, included: string[]): Promise<void> {
  if (included.length === 0) return;
  const exposed = new Set(await listUntracked(placeOf(draft), draft.exclude));
  const patternFor = (name: string) => `/${name.replace(/[\\*?[ ]/g, '\\$&').replace(/[\r\n]/g, '?')}\n`;
  const patterns = included.filter((name) => exposed.has(name)).map(patternFor);
  await appendFile(draft.exclude, patterns.join(''), 'latin1');
}

export const listUntracked = (place: GitPlace, excludeFile: string): Promise<string[]> =>
  gitList(place, ['ls-files', '-z', '--others', '--exclude-standard', `--exclude-from=${excludeFile}`]);

/** `head` is a commit, or the name of a ref. */
export async function writeRefs(draft: Home, head: string, refs: Record<string, string>): Promise<void> {
  const { gitDir } = placeOf(draft);
  const lines = Object.entries(refs).map(([ref, commit]) => `${commit} ${ref}\n`);
  await writeFile(join(gitDir, 'packed-refs'), lines.join(''), 'latin1');
  await writeFile(join(gitDir, 'HEAD'), head.startsWith('refs/') ? `ref: ${head}\n` : `${head}\n`, 'latin1');
}

/** The checkout comes last, so whoever finds it finds the rest. Fails if there is one already. */
export async function publish(draft: Home, home: Home, worktree: Worktree): Promise<void> {
  await writeFile(draft.record, JSON.stringify(worktree));
  await mkdir(home.folder, { recursive: true });
  await Promise.all((['record', 'index', 'exclude'] as const).map((file) => rename(draft[file], home[file])));
  await rename(draft.checkout, home.checkout);
}
