/**
 * A checkpoint is a small git directory in Brood's data folder, where no sandbox reaches. It holds the index and the
 * uncommitted files, and borrows everything else from a mirror of the repository's objects.
 */
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring } from '@brood/shared';
import { keyOf, namesIn } from '../files.ts';
import type { History } from '../history.ts';

export interface RepositoryState extends History {
  /** The git directory that holds the checkout's HEAD and index. */
  ownGitDir: string;
  /** The index, as a tree. */
  staged: string;
  /** By name, the files that mark an unfinished merge, cherry-pick or revert. */
  operation: Record<string, string>;
}

/** Paths are from the top of the checkout, in `latin1`. */
export interface Checkpoint {
  id: string;
  createdAt: number;
  /** The top folder of its checkout. */
  top?: string;
  /** What was about to change the checkout, and after a colon the start of its task. */
  reason: string;
  /** The run whose task that is. */
  runId?: string;
  /** The turns of one tree of runs share it. */
  group: string;
  /** Absent if git could not read the repository. */
  repository?: RepositoryState;
  /** The working files, as a tree. */
  files: string;
  /** The only folder whose untracked files were looked at. */
  scope: string;
  /** Files and folders whose contents it lacks, and that a restore leaves alone. */
  leftOut: string[];
  /** Submodules and nested repositories. */
  nested: string[];
  /** It lacks untracked files that `leftOut` does not name. */
  isPartial?: true;
  /** The branches that were about to be moved by a restore, which restoring this moves back. */
  movedRefs?: string[];
  warnings: string[];
}

export const reasonWithoutTask = ({ reason }: Pick<Checkpoint, 'reason'>): string => reason.replace(/: .*/s, '');

export const RECORD_FILE = 'checkpoint.json';
export const SAVED_INDEX = 'saved-index';
export const REF_PREFIX = 'refs/brood/checkpoints/';

/** The folder of one checkout's checkpoints. */
export const storeOf = (checkpointsDir: string, top: string): string => join(checkpointsDir, keyOf(top));

const isCheckpointId = (name: string): boolean => /^[0-9a-f]{8}$/.test(name);

/** Newest first. */
export async function readCheckpoints(store: string): Promise<Checkpoint[]> {
  const ids = ((await namesIn(store)) ?? []).filter(isCheckpointId);
  const texts = await Promise.all(
    ids.map((id) => readFile(join(store, id, RECORD_FILE), 'utf8').catch(ignoring('ENOENT'))),
  );
  const checkpoints = texts.flatMap((text): Checkpoint[] => (text ? [JSON.parse(text)] : []));
  return checkpoints.sort((a, b) => b.createdAt - a.createdAt);
}

/** Of a list that is newest first, the oldest of each group: the state before a request, not midway through it. */
export const firstOfEachGroup = (checkpoints: Checkpoint[]): Checkpoint[] =>
  checkpoints.filter((one) => checkpoints.findLast(({ group }) => group === one.group) === one);

export const haveSameState = (a: Checkpoint, b: Checkpoint | undefined): boolean =>
  a.files === b?.files && a.scope === b.scope && JSON.stringify(a.repository) === JSON.stringify(b.repository);
