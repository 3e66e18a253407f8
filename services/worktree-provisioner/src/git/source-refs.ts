/**
 * Shows a checkout the branches and tags of the user's repository, as a linked worktree would see them. They are
 * lines in its `packed-refs`, under any ref that the child writes. A list of those lines is kept out of the child's
 * reach, to tell them from its work.
 */
import { rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import {
  Batches,
  entryAt,
  type GitLocation,
  git,
  gitDeduplicated,
  openRepository,
  readSmallFile,
  retryOnConflict,
} from '@brood/git';
import { PLACED_HISTORY_COMMITS } from '@brood/shared';
import { inGitFolder, replaceLocked } from './child-git-dir.ts';
import { pathsOf, refsOf, type Worktree, type WorktreePaths } from './worktree.ts';

/** Keeps `packed-refs` within what `readSmallFile` takes. */
const MAX_REFS = 50_000;

type Owner = Pick<Worktree, 'id' | 'name' | 'gitDir' | 'base' | 'isPlaced'>;

/** Lines of `<object> <ref>`, in `latin1`. */
export type RefLines = ReadonlySet<string>;

const refOf = (line: string) => line.slice(line.indexOf(' ') + 1);
const linesOf = (text = '') => text.split('\n').filter((line) => /^[0-9a-f]+ refs\//.test(line));
const bytesOf = (lines: Iterable<string>) => Buffer.from([...lines].map((line) => `${line}\n`).join(''), 'latin1');
const readLines = async (file: string) => linesOf(await readSmallFile(file, 'latin1'));

const currentBranch = async (gitDir: string) =>
  (await readSmallFile(join(gitDir, 'HEAD'), 'latin1'))?.match(/^ref: ([^\n]+)/)?.[1];

async function listInSource({ gitDir, base, isPlaced }: Owner): Promise<string[]> {
  const list = (format: string, ...under: string[]) =>
    gitDeduplicated({ gitDir }, ['for-each-ref', `--count=${MAX_REFS}`, `--format=${format}`, ...under], {
      encoding: 'latin1',
    }).then(linesOf);
  if (!isPlaced) return list('%(objectname) %(refname)', 'refs/heads', 'refs/tags', 'refs/remotes');
  // A machine is sent all that these refs need, so it gets only those within the history that it has anyway.
  const recent = await git({ gitDir }, ['rev-list', `--max-count=${PLACED_HISTORY_COMMITS}`, base]);
  return (await list('%(objectname) %(refname) %(*objectname)', 'refs/heads', 'refs/tags')).flatMap((line) => {
    const [object = '', ref = '', peeled] = line.split(' ');
    return recent.includes(peeled || object) && !ref.startsWith('refs/heads/brood/') ? `${object} ${ref}` : [];
  });
}

/** Brings up to date the refs that a checkout, or a draft of one, has from the user's repository. */
export function copySourceRefs(paths: WorktreePaths, owner: Owner): Promise<boolean> {
  return inGitFolder(paths.checkout, '.', (gitDir) =>
    retryOnConflict(async () => {
      const file = join(gitDir, 'packed-refs');
      const isReplaced = await replaceLocked(file, async () => {
        const [before, packed, branch, inSource] = await Promise.all([
          readSourceRefs(paths),
          readLines(file),
          currentBranch(gitDir),
          listInSource(owner),
        ]);
        // The branch that the child is on must not move under it.
        const kept = packed.filter((line) => !before.has(line) || refOf(line) === branch);
        const taken = new Set([...kept.map(refOf), branch, refsOf(owner).branch]);
        const added = inSource.filter((line) => !taken.has(refOf(line)));
        // The list covers the file's old lines too, in case this call dies before it replaces them.
        const listed = new Set([...packed.filter((line) => before.has(line)), ...added]);
        await writeFile(`${paths.sourceRefs}.draft`, bytesOf(listed));
        await rename(`${paths.sourceRefs}.draft`, paths.sourceRefs);
        return bytesOf([...kept, ...added]);
      });
      return isReplaced || undefined;
    }),
  );
}

const refreshes = new Batches<undefined, void>();

/** Lets the child see branches that have moved, such as those of its own children. */
export function refreshSourceRefs(worktree: Worktree): Promise<void> {
  return refreshes.join(worktree.path, undefined, async () => {
    // On this side, a placed checkout must stay as its machine last saw it.
    if (worktree.isPlaced || !(await entryAt(worktree.path))) return;
    await openRepository(worktree.gitDir);
    await copySourceRefs(pathsOf(worktree), worktree);
  });
}

export const readSourceRefs = async (paths: WorktreePaths): Promise<RefLines> =>
  new Set(await readLines(paths.sourceRefs));

/** Leaves a shadow with only the child's refs and the branch that it is on. The others' objects may be gone by now. */
export async function dropSourceRefs(shadow: GitLocation, paths: WorktreePaths): Promise<RefLines> {
  const file = join(shadow.gitDir, 'packed-refs');
  const [copied, packed, branch] = await Promise.all([
    readSourceRefs(paths),
    readLines(file),
    currentBranch(shadow.gitDir),
  ]);
  // It is a hard link to the child's.
  await rm(file, { force: true });
  await writeFile(file, bytesOf(packed.filter((line) => !copied.has(line) || refOf(line) === branch)));
  return copied;
}
