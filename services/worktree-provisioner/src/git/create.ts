import { mkdir, mkdtemp, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import {
  type GitLocation,
  keyOf,
  listSome,
  makeFolders,
  objectsOf,
  readRefs,
  retryOnConflict,
  updateRefs,
  WorktreeError,
} from '@brood/git';
import { ignoring } from '@brood/shared';
import { abortAttempts, inAttempt } from './attempt-folders.ts';
import { checkOut, checkOutSubmodules, publish, writeRefs } from './checkout.ts';
import { inGuestRepository } from './guest-repository.ts';
import { openSource, type Source } from './source.ts';
import { findSubmodulesAndLfs } from './submodules-and-lfs.ts';
import { commitUncommitted, isCarried, listUncommitted } from './uncommitted.ts';
import { pathsAt, refsOf, type Worktree, type WorktreePaths } from './worktree.ts';
import { findCreated, pathsFor } from './worktree-record.ts';

const NAME = /^[a-z0-9][a-z0-9-]{0,63}$/;

export interface CreateRequest {
  /** Unique to this worktree, and the same on every retry. */
  id: string;
  /** The requester's checkout or a folder in it, or another managed worktree. */
  source: string | Worktree;
  name: string;
  /** By default, the source's HEAD. */
  baseRef?: string;
  /** Start from the source's uncommitted changes too. */
  carryChanges?: boolean;
  /** Files and folders of the source that are never carried. */
  hidden?: string[];
  /** The workspaces and projects that the operator chose. */
  operatorFolders?: string[];
  isPlaced?: true;
  /** Its branch is kept in a repository in this guest's folder. */
  guest?: { id: string; folder: string };
  dataDir: string;
}

/** Idempotent: a repeat returns the same record, and does not recreate a worktree that has since been removed. */
export async function createWorktree(request: CreateRequest): Promise<Worktree> {
  const { id, name, baseRef, dataDir } = request;
  if (!NAME.test(name)) throw new WorktreeError(`The worktree name ${JSON.stringify(name)} must match ${NAME}.`);
  if (baseRef !== undefined && !/^[^-\0][^\0]*$/.test(baseRef)) {
    throw new WorktreeError(`The base ref ${JSON.stringify(baseRef)} must be a name that does not begin with "-".`);
  }
  const paths = await pathsFor(id, dataDir);
  const worktree = await inAttempt(
    paths,
    'create',
    async (attempt) => (await findCreated(paths)) ?? make(request, paths, attempt),
  ).catch(async (error) => (await findCreated(paths)) ?? Promise.reject(error));
  await abortAttempts(paths, 'create');
  return worktree;
}

/** The user's repository gets its refs only once the checkout is built, so a failure seldom leaves any to undo. */
async function make(request: CreateRequest, paths: WorktreePaths, attempt: string): Promise<Worktree> {
  const { guest } = request;
  const opened = await openSource(request.source, request.dataDir, request.operatorFolders);
  // One that starts from another of the guest's worktrees shares that one's repository.
  const source = guest && !opened.managed ? await inGuestRepository(opened, guest.folder) : opened;
  const { repository, gitDir, projectGitDir, origin, subfolder } = source;
  let built: Awaited<ReturnType<typeof build>> | undefined;

  return retryOnConflict(async () => {
    const { name, refs, claimedBase, hasBranch } = await chooseName(source.git, request);
    const base = claimedBase ?? built?.base ?? (await resolveBase(source, request, attempt));
    if (built?.base !== base) built = await build(source, request, base, attempt);
    await writeRefs(built.draft, refs.branch, { [refs.branch]: base });
    await mkdir(paths.folder, { recursive: true });
    await symlink(gitDir, paths.claimedIn).catch(ignoring('EEXIST'));
    const claimed = await updateRefs(source.git, [
      { ref: refs.base, from: claimedBase, to: base },
      ...(hasBranch ? [] : [{ ref: refs.branch, from: undefined, to: base }]),
    ]);
    if (!claimed) return undefined;

    const path = paths.checkout;
    const worktree = {
      id: request.id,
      name,
      branch: `brood/${name}`,
      base,
      path,
      cwd: join(path, subfolder),
      repository,
      gitDir,
      ...(projectGitDir && { projectGitDir }),
      ...(guest && { guestId: guest.id }),
      origin,
      readable: [source, ...(built.extras.submodules ?? [])]
        .map((repo) => objectsOf(repo.gitDir))
        .concat(source.borrowed),
      writable: [path],
      ...built.extras,
      ...(built.note && { note: built.note }),
      ...(request.isPlaced && { isPlaced: request.isPlaced }),
    };
    await publish(built.draft, paths, worktree);
    return worktree;
  });
}

async function build(source: Source, request: CreateRequest, base: string, attempt: string) {
  const draft = pathsAt(await mkdtemp(join(attempt, 'draft-')));
  const pendingExtras = findSubmodulesAndLfs(source, base, request.guest?.folder);
  // If both fail, the checkout's error tells more.
  pendingExtras.catch(() => {});
  const [note] = await Promise.all([
    describeUncommitted(source, request, base, attempt),
    checkOut(draft, { ...source, isPlaced: request.isPlaced }, base),
  ]);
  const extras = await pendingExtras;
  await checkOutSubmodules(draft, extras.submodules);
  if (!(await makeFolders(draft.checkout, source.subfolder))) {
    throw new WorktreeError(`${source.subfolder} is not a folder in the base commit ${base}.`);
  }
  return { draft, base, extras, note };
}

/** What is uncommitted in a project's checkout is the operator's, so a guest gets neither it nor its names. */
const seesUncommitted = ({ managed }: Source, { guest }: CreateRequest): boolean => !guest || managed !== undefined;

async function describeUncommitted(source: Source, request: CreateRequest, base: string, attempt: string) {
  const { baseRef = 'HEAD', carryChanges, hidden = [] } = request;
  if (baseRef !== 'HEAD' || !seesUncommitted(source, request)) return undefined;
  if (carryChanges) {
    return (await isCarried(source.git, base))
      ? 'Its base is a commit of the uncommitted changes in the checkout that it started from. Commit those there before merging.'
      : undefined;
  }
  // After a crash, the base may have been pinned long ago. A managed source is read against its own HEAD anyway.
  const head = (!source.managed && (await source.resolveCommit('HEAD'))) || base;
  // A worktree can do without this note.
  const names = await listUncommitted({ source, head, hidden, attempt }).catch(() => []);
  return names.length > 0
    ? `It did not get the uncommitted changes in the checkout that it started from: ${listSome(names)}. Spawn with worktreeCarryChanges to include them.`
    : undefined;
}

/** The name that this id has claimed, else the first free one. Suffixes come from the id, so concurrent calls differ. */
async function chooseName(repository: GitLocation, { id, name }: CreateRequest) {
  const names = [name, `${name}-${keyOf(id).slice(0, 4)}`, `${name}-${keyOf(id)}`];
  const choices = names.map((name) => ({ name, refs: refsOf({ id, name }) }));
  const usesOf = ({ refs }: (typeof choices)[number]) => [refs.branch, refs.allClaims, refs.snapshot];
  // As a glob, the last pattern matches one ref, and not all those under it.
  const found = await readRefs(repository, [...choices.flatMap(usesOf), 'refs/heads/[b]rood']);
  if (found.has('refs/heads/brood')) {
    throw new WorktreeError('The repository has a branch named "brood", so git allows none under "brood/". Rename it.');
  }
  const isUsed = (use: string) => [...found.keys()].some((ref) => `${ref}/`.startsWith(`${use}/`));
  const choice = choices.find(({ refs }) => found.has(refs.base)) ?? choices.find((one) => !usesOf(one).some(isUsed));
  if (!choice) throw new WorktreeError(`The worktree names ${names.join(', ')} are all in use.`);
  return { ...choice, claimedBase: found.get(choice.refs.base), hasBranch: found.has(choice.refs.branch) };
}

async function resolveBase(source: Source, request: CreateRequest, attempt: string): Promise<string> {
  const { baseRef, carryChanges, hidden = [] } = request;
  const base = await source.resolveCommit(baseRef ?? 'HEAD');
  const carries = carryChanges && seesUncommitted(source, request);
  if (base) return carries ? commitUncommitted({ source, head: base, hidden, attempt }) : base;
  throw new WorktreeError(
    baseRef === undefined
      ? `The current branch of ${source.origin} has no commits yet, so a worktree has nothing to start from.`
      : `The base ref ${JSON.stringify(baseRef)} names no commit in ${source.repository}.`,
  );
}
