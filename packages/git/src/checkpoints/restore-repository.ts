/** Puts HEAD, branches, the stash and the index back as a checkpoint has them. */
import { constants } from 'node:fs';
import { copyFile, rename, rm, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring, objectFormatOf } from '@brood/shared';
import { WorktreeError } from '../errors.ts';
import { entryAt, nameAsText, namesIn } from '../files.ts';
import { type History, headCommit, OPERATION_FILES, readHistory } from '../history.ts';
import { isGitDir, locateAt } from '../locate-repository.ts';
import { type RefUpdate, updateRefs } from '../refs.ts';
import { isCheckedOut } from '../repository.ts';
import { type GitLocation, git, gitList } from '../run-git.ts';
import { type Checkpoint, type RepositoryState, SAVED_INDEX } from './checkpoint.ts';
import { restoreFromMirror } from './object-mirror.ts';
import type { Opened } from './restore-files.ts';

const NO_HISTORY: History = { head: '', refs: {}, stash: [] };

export const branchNameOf = (ref: string): string => nameAsText(ref).replace(/^refs\/heads\//, '');

/** The checkpoint's own branch moves back, and deleted ones return. Others may have moved for good reason, and stay. */
export function planHistory({ repository, movedRefs = [] }: Checkpoint, now: History = NO_HISTORY) {
  const { head, refs, stash } = repository ?? NO_HISTORY;
  const all = new Set([...(head.startsWith('refs/') ? [head] : []), ...Object.keys(refs), ...movedRefs]);
  const differing = [...all]
    .map((ref) => ({ ref, from: now.refs[ref], to: refs[ref] }))
    .filter(({ from, to }) => from !== to);
  const moves = ({ ref, from }: RefUpdate) => ref === head || movedRefs.includes(ref) || from === undefined;
  return {
    updates: differing.filter(moves),
    left: differing.filter((update) => !moves(update)),
    stash: stash.filter(({ commit }) => !now.stash.some((entry) => entry.commit === commit)),
  };
}

/** Makes the repository again if it was deleted, and gives it back any object that the checkpoint needs. */
async function repair(store: string, { location }: Opened, state: RepositoryState): Promise<GitLocation> {
  const { ownGitDir, refs, stash, staged } = state;
  const own = { gitDir: ownGitDir, workTree: location.workTree };
  if (ownGitDir === join(location.workTree, '.git') && !(await isGitDir(ownGitDir))) {
    await git(own, ['init', '--quiet', `--object-format=${objectFormatOf(staged)}`]);
  }
  const { gitDir } = await locateAt(location.workTree);

  const entries = await gitList({ ...location, indexFile: join(location.gitDir, SAVED_INDEX) }, [
    'ls-files',
    '-z',
    '--stage',
  ]);
  const blobs = entries.filter((entry) => /^1[02]0/.test(entry)).map((entry) => entry.split(' ')[1]);
  const needed = [headCommit(state), ...Object.values(refs), ...stash.map(({ commit }) => commit), ...blobs];
  const input = needed.flatMap((object) => (object ? `${object}\n` : [])).join('');
  const found = await git({ gitDir }, ['cat-file', '--batch-check=%(objecttype)', '--buffer'], { input });
  if (found.includes('missing')) {
    await restoreFromMirror(store, gitDir);
    const shallow = copyFile(join(location.gitDir, 'shallow'), join(gitDir, 'shallow'), constants.COPYFILE_EXCL);
    await shallow.catch(ignoring('ENOENT', 'EEXIST'));
  }
  return { gitDir };
}

async function restoreIndex(from: string, ownGitDir: string): Promise<void> {
  const [saved, index] = [join(from, SAVED_INDEX), join(ownGitDir, 'index')];
  const entry = await entryAt(saved);
  if (!entry) return rm(index, { force: true });
  const copyNew = (source: string, to: string) => copyFile(source, to, constants.COPYFILE_EXCL);
  for (const name of ((await namesIn(from)) ?? []).filter((one) => one.startsWith('sharedindex.'))) {
    await copyNew(join(from, name), join(ownGitDir, name)).catch(ignoring('EEXIST'));
  }
  await copyNew(saved, `${index}.lock`);
  // Git rereads the files that are as new as the index, so the copy must be no newer than the original.
  const writtenAtSeconds = Math.floor(entry.mtimeMs / 1000);
  await utimes(`${index}.lock`, writtenAtSeconds, writtenAtSeconds);
  await rename(`${index}.lock`, index);
}

/** Throws, before anything is changed, if the repository is busy in a way that a restore would break. */
export async function assertRestorable(
  { checkpoint, location }: Opened,
  now: RepositoryState | undefined,
): Promise<void> {
  if (!checkpoint.repository || !now) return;
  const lock = join(now.ownGitDir, 'index.lock');
  if (await entryAt(lock)) throw new WorktreeError(`Another git is at work here. If none is, delete ${lock}.`);
  const { gitDir } = await locateAt(location.workTree);
  const { head } = checkpoint.repository;
  const moved = planHistory(checkpoint, now).updates.filter(({ from }) => from !== undefined);
  for (const ref of new Set([head, ...moved.map((update) => update.ref)])) {
    if (ref === now.head || !ref.startsWith('refs/') || !(await isCheckedOut({ gitDir }, branchNameOf(ref)))) continue;
    throw new WorktreeError(
      `${branchNameOf(ref)} is checked out in another worktree, or is being rebased or bisected. End that first.`,
    );
  }
}

export async function restoreRepository(store: string, target: Opened, state: RepositoryState): Promise<void> {
  const repository = await repair(store, target, state);
  const own = { gitDir: state.ownGitDir };
  const { updates, stash } = planHistory(target.checkpoint, await readHistory(own, ['refs/heads', 'refs/stash']));
  await restoreIndex(target.location.gitDir, state.ownGitDir);
  const named = updates.map((update) => ({ ...update, ref: nameAsText(update.ref) }));
  if (!(await updateRefs(repository, named))) throw new WorktreeError('A branch moved meanwhile. Try again.');
  const setHead = state.head.startsWith('refs/') ? ['symbolic-ref'] : ['update-ref', '--no-deref'];
  await git(own, [...setHead, '-m', 'brood undo', 'HEAD', nameAsText(state.head)]);
  for (const { commit, message } of stash) {
    await git(repository, [
      'update-ref',
      '--create-reflog',
      '-m',
      nameAsText(message) || 'stash',
      'refs/stash',
      commit,
    ]);
  }
  for (const name of OPERATION_FILES) {
    const [file, text] = [join(state.ownGitDir, name), state.operation[name]];
    // It may be a link that a command left.
    await rm(file, { force: true });
    if (text !== undefined) await writeFile(file, text, { flag: 'wx' });
  }
}
