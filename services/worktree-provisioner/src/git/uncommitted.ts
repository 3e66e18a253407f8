/** Finds what is uncommitted in the checkout that a worktree is made from, and can make a commit of it. */
import { symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import {
  Batches,
  commitTree,
  entryAt,
  type GitLocation,
  git,
  gitDirOf,
  gitLine,
  gitList,
  nameAsText,
  namesIn,
  readSettings,
  sendObjects,
  within,
} from '@brood/git';
import { isSecretFile } from '@brood/machines';
import { installedAmong } from './installed.ts';
import { emptyShadowGitDir, shadowGitDirOf } from './shadow-git-dir.ts';
import type { Source } from './source.ts';
import { pathsOf, projectOf } from './worktree.ts';

const CARRIED = 'Carry uncommitted changes into a worktree';

interface Reading {
  source: Source;
  head: string;
  /** Files and folders that no child may see. */
  hidden: string[];
  attempt: string;
}

/** The checkout's files and index, under a git directory of ours, which has no filter to run. */
async function open({
  source,
  head,
  attempt,
}: Reading): Promise<(Required<Pick<GitLocation, 'workTree'>> & GitLocation) | undefined> {
  const { managed, origin, gitDir } = source;
  if (managed) {
    if (!(await entryAt(managed.path))) return undefined;
    const config = [`core.excludesFile=${pathsOf(managed).exclude}`];
    return { ...(await shadowGitDirOf(managed, attempt)), workTree: managed.path, config };
  }
  const ownGitDir = await gitDirOf(origin);
  const indexFile = ownGitDir && join(ownGitDir, 'index');
  if (!indexFile || !(await entryAt(indexFile))?.isFile()) return undefined;
  const shadow = await emptyShadowGitDir({ gitDir, base: head }, attempt);
  await writeFile(join(shadow.gitDir, 'info/exclude'), (await readSettings(projectOf(source))).exclude);
  for (const name of (await namesIn(ownGitDir)) ?? []) {
    if (name.startsWith('sharedindex.')) await symlink(join(ownGitDir, name), join(shadow.gitDir, name));
  }
  return { ...shadow, workTree: origin, indexFile };
}

async function list(location: GitLocation & { workTree: string }, hidden: string[]): Promise<string[]> {
  const status = ['status', '--porcelain', '-z', '--no-renames', '--untracked-files=all', '--ignore-submodules=all'];
  const entries = await gitList(location, ['--no-optional-locks', ...status]);
  // Installed dependencies are nobody's changes, even where git does not ignore them, and a worktree gets them anyway.
  const nameOf = (entry: string) => entry.slice('XY '.length);
  const isUntracked = (entry: string) => entry.startsWith('??');
  const isInstalled = installedAmong(entries.filter(isUntracked).map(nameOf));
  const names = entries.filter((entry) => !(isUntracked(entry) && isInstalled(nameOf(entry)))).map(nameOf);
  const { workTree } = location;
  const secrets = hidden.filter((path) => within(workTree, path));
  const isSecret = (name: string) =>
    isSecretFile(workTree, name) ||
    secrets.some((path) => within(path, join(workTree, nameAsText(name))) !== undefined);
  // A name that ends in a slash is a nested repository.
  return [...new Set(names)].filter((name) => !name.endsWith('/') && !isSecret(name));
}

const listings = new Batches<undefined, string[]>();

/** Spawns that come together share one look. */
export function listUncommitted(reading: Reading): Promise<string[]> {
  const { source, head, hidden } = reading;
  return listings.join(`${head} ${source.gitDir} ${source.managed?.path ?? source.origin}`, undefined, async () => {
    const location = await open(reading);
    return location ? (await list(location, hidden)).map(nameAsText) : [];
  });
}

/** A commit on top of `head` that holds the uncommitted changes, or `head` if there are none. No branch moves. */
export async function commitUncommitted(reading: Reading): Promise<string> {
  const { source, head, hidden } = reading;
  const opened = await open(reading);
  const names = opened ? await list(opened, hidden) : [];
  if (!opened || names.length === 0) return head;
  const location = { ...opened, indexFile: join(opened.gitDir, 'carried-index') };
  await git(location, ['read-tree', head]);
  await gitList(location, ['update-index', '--add', '--remove', '--replace', '-z', '--stdin'], names);
  const tree = await gitLine(location, ['write-tree', '--missing-ok']);
  const commit = await commitTree(location, tree, [head], CARRIED, await readSettings(source));
  await sendObjects({ gitDir: opened.gitDir }, source.git, commit, head);
  return commit;
}

/** Whether `commitUncommitted` made this commit. */
export const isCarried = async (repository: GitLocation, commit: string): Promise<boolean> =>
  (await git(repository, ['cat-file', 'commit', commit])).endsWith(`\n\n${CARRIED}\n`);
