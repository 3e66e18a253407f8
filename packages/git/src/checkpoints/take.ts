import { rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf } from '@brood/shared';
import { Batches } from '../batches.ts';
import { entryAt, nameAsText, namesIn, realPathOf, within } from '../files.ts';
import { quoted } from '../git-dir.ts';
import { headCommit } from '../history.ts';
import { findTop } from '../locate-repository.ts';
import { sendObjects } from '../objects.ts';
import { retryOnConflict, updateRefs } from '../refs.ts';
import { objectsOf } from '../repository.ts';
import { commitTree, type GitLocation, git } from '../run-git.ts';
import { type CaptureRequest, type Draft, withDraft } from './capture.ts';
import {
  type Checkpoint,
  haveSameState,
  RECORD_FILE,
  REF_PREFIX,
  readCheckpoints,
  reasonWithoutTask,
  storeOf,
} from './checkpoint.ts';
import { updateMirror } from './object-mirror.ts';
import { cutoffOf, deleteDeadDrafts, deleteIdleStores, type Retention, surplusOf } from './retention.ts';

/** Each costs a checkpoint of its own before the turn can go on. */
const MAX_CHECKOUTS = 16;
/** Another run's command may delete or truncate a file while git reads it. */
const ATTEMPTS = 3;

export interface CheckpointRequest extends Pick<CaptureRequest, 'root' | 'hidden' | 'reason' | 'runId' | 'group'> {
  checkpointsDir: string;
  /** No checkout is looked for above this folder, from inside it. */
  ceiling: string;
  retention: Retention;
}

const captures = new Batches<undefined, Checkpoint>();

/**
 * Saves the checkout that holds `root`, and the submodules and repositories inside `root`. Returns each one's
 * checkpoint by its top folder.
 */
export async function takeCheckpoints(request: CheckpointRequest): Promise<Map<string, Checkpoint>> {
  const taken = new Map<string, Checkpoint>();
  const root = await realPathOf(request.root);
  if (!root) return taken;
  const above = await findTop(root, await realPathOf(request.ceiling));
  let tops = above ? [above] : await checkoutsAmong(root, (await namesIn(root)) ?? []);
  if (tops.length === 0) return taken;

  const real = await Promise.all(request.hidden.map((path) => realPathOf(path).catch(() => undefined)));
  const hidden = [...new Set([...request.hidden, ...real])].flatMap((path) => path ?? []);
  const secrets = hidden.filter((path) => within(path, root) === undefined);
  const isSecret = (top: string) => secrets.some((path) => within(path, top) !== undefined);
  while (tops.length > 0) {
    const next = tops.filter((top) => !isSecret(top)).slice(0, MAX_CHECKOUTS - taken.size);
    const inner = await Promise.all(
      next.map(async (top) => {
        const one = { ...request, top, root, store: storeOf(request.checkpointsDir, top) };
        // Turns that start together share one, of whichever trees, or a burst of spawns would wait for one each.
        const checkpoint = await captures.join(JSON.stringify([one.store, root, secrets]), undefined, () =>
          takeOne({ ...one, hidden: secrets, withoutSecretFiles: true }, request.retention),
        );
        taken.set(top, checkpoint);
        return checkoutsAmong(top, checkpoint.nested.map(nameAsText));
      }),
    );
    tops = inner.flat().filter((top) => within(root, top) !== undefined);
  }
  await deleteIdleStores(request.checkpointsDir, request.retention);
  return taken;
}

async function checkoutsAmong(folder: string, names: string[]): Promise<string[]> {
  const isCheckout = async (path: string) => (await entryAt(join(path, '.git'))) && (await realPathOf(path)) === path;
  const paths = names.map((name) => join(folder, name));
  const found = await Promise.all(paths.map((path) => isCheckout(path).catch(() => false)));
  return paths.filter((_, at) => found[at]);
}

async function takeOne(request: CaptureRequest, retention: Retention, attempt = 1): Promise<Checkpoint> {
  const { store, group } = request;
  try {
    return await withDraft(request, async (draft) => {
      const { checkpoint, source } = draft;
      const earlier = await readCheckpoints(store);
      const [latest] = earlier;
      if (latest?.group === group && haveSameState(checkpoint, latest)) return latest;
      const surplus = surplusOf([checkpoint, ...earlier], retention).filter((one) => one !== checkpoint);
      const kept = earlier.filter((one) => !surplus.includes(one));
      // First, so that the mirror has the copy's objects too. Its ref outlives a command that deletes them.
      if (source) {
        await publish(draft, source, surplus, retention).catch((error) => {
          checkpoint.warnings.push(`It is in the data folder only: ${messageOf(error)}`);
        });
      }
      await keepDraft(store, draft, kept);
      for (const { id } of surplus) await rm(join(store, id), { recursive: true, force: true });
      await deleteDeadDrafts(store);
      return checkpoint;
    });
  } catch (error) {
    if (attempt === ATTEMPTS) throw error;
    return takeOne(request, retention, attempt + 1);
  }
}

/** Makes a draft independent of the repository, and then moves it into place. */
export async function keepDraft(
  store: string,
  { checkpoint, location: { gitDir }, source }: Draft,
  earlier: Checkpoint[],
): Promise<void> {
  const oldestAt = Math.min(checkpoint.createdAt, ...earlier.map(({ createdAt }) => createdAt));
  if (source) await updateMirror(store, source.gitDir, oldestAt);
  // The mirror goes first, since an agent can replace what the repository has.
  const alternates = source ? `../../objects\n${quoted(objectsOf(source.gitDir))}\n` : '';
  await writeFile(join(gitDir, 'objects/info/alternates'), alternates);
  await writeFile(join(gitDir, RECORD_FILE), JSON.stringify(checkpoint), { flush: true });
  await rename(gitDir, join(store, checkpoint.id));
}

/** Gives the repository a copy under `refs/brood/`, shaped like a stash, for use without Brood. */
async function publish(
  { checkpoint, location }: Draft,
  source: GitLocation,
  surplus: Checkpoint[],
  retention: Retention,
) {
  const { id, repository, files } = checkpoint;
  // A task could not be erased from the repository's objects.
  const reason = reasonWithoutTask(checkpoint);
  if (!repository) return;
  const head = headCommit(repository);
  const parents = head ? [head] : [];
  const staged = await commitTree(location, repository.staged, parents, `Staged files of checkpoint ${id}`);
  const commit = await commitTree(location, files, [...parents, staged], `Checkpoint before ${reason}`);
  await sendObjects({ gitDir: location.gitDir }, source, commit, head);

  const unwanted = new Set(surplus.map((one) => REF_PREFIX + one.id));
  await retryOnConflict(async () => {
    // The repository's other worktrees, and other data folders, have refs here too. Only age removes those.
    const format = '--format=%(refname) %(objectname) %(committerdate:unix)';
    const lines = (await git(source, ['for-each-ref', format, REF_PREFIX])).split('\n').filter(Boolean);
    const deletions = lines
      .map((line) => line.split(' '))
      .filter(([ref = '', , seconds]) => unwanted.has(ref) || (Number(seconds) + 1) * 1000 < cutoffOf(retention))
      .map(([ref = '', from]) => ({ ref, from, to: undefined }));
    return (
      (await updateRefs(source, [{ ref: REF_PREFIX + id, from: undefined, to: commit }, ...deletions])) || undefined
    );
  });
}
