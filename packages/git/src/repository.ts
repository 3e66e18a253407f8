/** The user's repository. All we ever write there is objects, and refs under `brood`. */
import { join } from 'node:path';
import { findBorrowedObjects } from '@brood/machines';
import { WorktreeError } from './errors.ts';
import { entryAt, namesIn, readSmallFile } from './files.ts';
import { type GitLocation, git } from './run-git.ts';

/** As a symlink, each of these would lead our reads and writes, or a sandbox's mount, out of the repository. */
const NEVER_LINKS = [
  ...['objects', 'objects/info', 'objects/pack', 'packed-refs'],
  ...['refs', 'refs/heads', 'refs/heads/brood', 'refs/brood', 'refs/brood/worktrees', 'refs/brood/snapshots'],
  'refs/brood/checkpoints',
  ...['logs', 'logs/refs', 'logs/refs/heads', 'logs/refs/heads/brood'],
];

export const cannotBorrow = (gitDir: string): WorktreeError =>
  new WorktreeError(
    `${gitDir} borrows objects from another repository, which Brood follows only for a workspace or project that was ` +
      'cloned that way. Run `git repack -a -d` there, then delete objects/info/alternates.',
  );

export async function openRepository(gitDir: string): Promise<GitLocation> {
  const [folder, commonDir, alternates, ...entries] = await Promise.all([
    entryAt(gitDir),
    entryAt(join(gitDir, 'commondir')),
    entryAt(join(gitDir, 'objects/info/alternates')),
    ...NEVER_LINKS.map((name) => entryAt(join(gitDir, name))),
  ]);
  if (!folder?.isDirectory()) throw new WorktreeError(`The repository at ${gitDir} is gone.`);
  const pointer = commonDir ? 'commondir' : NEVER_LINKS.find((_, index) => entries[index]?.isSymbolicLink());
  if (pointer) throw new WorktreeError(`${join(gitDir, pointer)} points elsewhere, and Brood does not follow it.`);
  if (alternates && (await findBorrowedObjects(gitDir)).length === 0) throw cannotBorrow(gitDir);
  // Root acts as the repository's owner, so that it leaves no file there that the owner cannot change.
  const actsAsOwner = process.getuid?.() === 0 && folder.uid !== 0;
  return { gitDir, owner: actsAsOwner ? { uid: folder.uid, gid: folder.gid } : undefined };
}

export const objectsOf = (gitDir: string): string => join(gitDir, 'objects');

/** A partial clone lacks some objects that its commits name. Git marks the packs that such a clone has fetched. */
export const isPartialClone = async (gitDir: string): Promise<boolean> =>
  ((await namesIn(join(objectsOf(gitDir), 'pack'))) ?? []).some((name) => name.endsWith('.promisor'));

/** Whether any of the user's checkouts is on this branch, or is rebasing or bisecting it. */
export async function isCheckedOut(repository: GitLocation, branch: string): Promise<boolean> {
  const { gitDir } = repository;
  const listed = await git(repository, ['worktree', 'list', '--porcelain']);
  if (listed.split('\n').includes(`branch refs/heads/${branch}`)) return true;
  const linked = (await namesIn(join(gitDir, 'worktrees'))) ?? [];
  for (const folder of [gitDir, ...linked.map((name) => join(gitDir, 'worktrees', name))]) {
    for (const file of ['rebase-merge/head-name', 'rebase-apply/head-name', 'BISECT_START']) {
      const name = await readSmallFile(join(folder, file));
      if (name?.trim().replace(/^refs\/heads\//, '') === branch) return true;
    }
  }
  return false;
}
