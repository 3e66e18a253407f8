/**
 * A guest's own copy of a project's repository, which holds its branches and snapshots. It has only what the project's
 * branches and tags lead to, and borrows nothing, so no name and no object id in it leads to anyone else's work.
 */
import { appendFile, mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import {
  Batches,
  entryAt,
  findCommit,
  type GitLocation,
  git,
  gitLine,
  isPartialClone,
  keyOf,
  makeGitDir,
  objectsOf,
  openRepository,
  quoted,
  readRefs,
  readSmallFile,
  retryOnConflict,
  updateRefs,
  WorktreeError,
} from '@brood/git';
import { writeFileAtomically } from '@brood/service';
import { ignoring, objectFormatOf } from '@brood/shared';
import type { Source } from './source.ts';

const SHARED = ['refs/heads', 'refs/tags', 'refs/remotes'];
/** Children's branches, also those that were pushed or fetched. */
const CHILDRENS = /^refs\/(heads|remotes\/[^/]+)\/brood(\/|$)/;

const updates = new Batches<undefined, string | undefined>();

/** The same source, with the guest's copy, brought up to date, in place of its repository. */
export async function inGuestRepository(source: Source, guestFolder: string): Promise<Source> {
  const gitDir = join(guestFolder, 'repositories', `${keyOf(source.gitDir)}.git`);
  const head = await updates.join(`${gitDir} ${source.origin}`, undefined, () => update(gitDir, source));
  const location = await openRepository(gitDir);
  async function resolveCommit(revision: string) {
    const fromHead = /^(HEAD|@)(?=$|[~^])/;
    if (fromHead.test(revision) && !head)
      throw new WorktreeError("The project's checkout is on none of its own branches. Give a worktreeBaseRef.");
    return findCommit(location, revision.replace(fromHead, head ?? ''));
  }
  return {
    ...source,
    repository: gitDir,
    gitDir,
    projectGitDir: source.gitDir,
    borrowed: [],
    git: location,
    resolveCommit,
  };
}

const PINNED = 'refs/brood/pinned';

/**
 * The guest's copy of a submodule's repository, with one more commit and its history. A guest can pin any commit, so it
 * gets only one that the submodule's branches, tags or checkout lead to.
 */
export async function guestSubmodule(from: string, commit: string, guestFolder: string): Promise<string | undefined> {
  const gitDir = join(guestFolder, 'repositories', `submodule-${keyOf(from)}.git`);
  const ref = `${PINNED}/${commit}`;
  const pinned = (await entryAt(gitDir)) ? await readRefs({ gitDir }, [PINNED]) : new Map<string, string>();
  if (pinned.has(ref)) return gitDir;
  const source = await openRepository(from);
  const [shared, head] = await Promise.all([sharedRefsOf(source), findCommit({ gitDir: from }, 'HEAD')]);
  if (!(await leadsTo(source, [...shared.values(), ...(head ? [head] : [])], commit))) return undefined;
  if (!(await entryAt(gitDir))) await create(gitDir, commit);
  await copyObjects(from, gitDir, [commit], [...pinned.values()]);
  // It fails only if another worktree has just made the same ref.
  await updateRefs({ gitDir }, [{ ref, from: undefined, to: commit }]);
  return gitDir;
}

async function leadsTo(location: GitLocation, tips: string[], commit: string): Promise<boolean> {
  if (tips.includes(commit)) return true;
  const input = [commit, ...tips.map((tip) => `^${tip}`), ''].join('\n');
  return (await gitLine(location, ['rev-list', '-1', '--stdin'], { input })) === '';
}

async function sharedRefsOf(location: GitLocation): Promise<Map<string, string>> {
  const isShared = (ref: string) => SHARED.some((top) => ref.startsWith(`${top}/`)) && !CHILDRENS.test(ref);
  return new Map([...(await readRefs(location, SHARED))].filter(([ref]) => isShared(ref)));
}

/** Returns the source's HEAD, unless no shared ref leads to it, as when a person is looking at a child's work. */
async function update(gitDir: string, source: Source): Promise<string | undefined> {
  const head = await source.resolveCommit('HEAD');
  const wanted = await sharedRefsOf(source.git);
  const tips = [...new Set(wanted.values())];
  if (!tips[0])
    throw new WorktreeError(`${source.origin} has no branch or tag, so a worktree has nothing to start from.`);
  if (!(await entryAt(gitDir))) await create(gitDir, tips[0]);

  await retryOnConflict(async () => {
    const present = await sharedRefsOf({ gitDir });
    const known = new Set(present.values());
    const missing = tips.filter((tip) => !known.has(tip));
    if (missing.length > 0) await copyObjects(source.gitDir, gitDir, missing, [...known]);
    // Deletions go first and alone, since a new name may lie under an old one.
    const gone = [...present].filter(([ref]) => !wanted.has(ref)).map(([ref, from]) => ({ ref, from, to: undefined }));
    const moved = [...wanted].map(([ref, to]) => ({ ref, from: present.get(ref), to }));
    return ((await updateRefs({ gitDir }, gone)) && (await updateRefs({ gitDir }, moved))) || undefined;
  });
  return head && (await leadsTo(source.git, tips, head)) ? head : undefined;
}

/** Each step is taken in a draft folder beside the repository. */
async function inDraft(gitDir: string, use: (draft: string) => Promise<void>): Promise<void> {
  await mkdir(dirname(gitDir), { recursive: true });
  const draft = await mkdtemp(`${gitDir}.draft-`);
  await use(draft).finally(() => rm(draft, { recursive: true, force: true }));
}

const create = (gitDir: string, anyObject: string): Promise<void> =>
  inDraft(gitDir, async (draft) => {
    await git({ gitDir: draft }, [
      'init',
      '-q',
      '--bare',
      '--template=',
      `--object-format=${objectFormatOf(anyObject)}`,
    ]);
    // Another replica's may have come first.
    await rename(draft, gitDir).catch(ignoring('ENOTEMPTY', 'EEXIST'));
  });

/** `git fetch` would start a second git under the project's own settings, and refuses a partial clone. */
const copyObjects = (from: string, gitDir: string, tips: string[], known: string[]): Promise<void> =>
  inDraft(gitDir, async (draft) => {
    const both = { gitDir: join(draft, 'git') };
    await makeGitDir(both.gitDir, from, tips[0] ?? '', '[core]\n\tbare = true\n');
    await appendFile(join(objectsOf(both.gitDir), 'info/alternates'), `${quoted(objectsOf(gitDir))}\n`);
    const isPartial = await isPartialClone(from);
    const prefix = join(objectsOf(gitDir), 'pack/pack');
    const args = ['pack-objects', '--quiet', '--revs', '--non-empty', '--delta-base-offset'];
    const input = [...tips, ...known.map((id) => `^${id}`), ''].join('\n');
    const id = await gitLine(both, [...args, ...(isPartial ? ['--missing=allow-any'] : []), prefix], { input });
    if (id && isPartial) await writeFile(`${prefix}-${id}.promisor`, '');
    // The copy's history stops where it first did, even once the project has more.
    const lists = await Promise.all([both.gitDir, gitDir].map((folder) => readSmallFile(join(folder, 'shallow'))));
    const shallow = new Set(lists.join('').match(/\w+\n/g));
    if (shallow.size > 0) await writeFileAtomically(join(gitDir, 'shallow'), [...shallow].join(''));
  });
