/** Commits for a child what it left uncommitted, as `git add --all; git commit --no-verify` would. */
import { readFile, rename, rm } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import {
  commitTree,
  entryAt,
  findCommit,
  type GitLocation,
  git,
  gitLine,
  headCommit,
  listSome,
  nameAsText,
  OPERATION_FILES,
  packObjects,
  readSettings,
  readSmallFile,
} from '@brood/git';
import type { Capture } from './capture-work.ts';
import { inGitFolder, replaceLocked } from './child-git-dir.ts';
import type { Worktree } from './worktree.ts';

const EXPLANATION = 'Its run ended with these changes uncommitted, so Brood committed them. No hook ran.';
const CONFLICTS = 'Unresolved conflicts: ';

/**
 * Says whether the capture still describes the checkout, which it does if there was nothing to commit. Each step
 * leaves a state that git could have left, so the call may be cut anywhere.
 */
export async function commitLeftovers(worktree: Worktree, captured: Capture, subject: string): Promise<boolean> {
  const { shadow, work, conflicts, finishIndex } = captured;
  const head = headCommit(work);
  const merging = await readMergeHeads(shadow);
  const endOperation = () =>
    inGitFolder(worktree.path, '.', async (gitDir) => {
      for (const name of OPERATION_FILES) await rm(join(gitDir, name), { force: true });
    });

  const headTree = await gitLine(shadow, head ? ['rev-parse', `${head}^{tree}`] : ['mktree']);
  const isMerged = !merging.length || (head && !(await gitLine(shadow, ['rev-list', '-1', ...merging, `^${head}`])));
  if (work.files === headTree && isMerged) {
    if (merging.length > 0) await endOperation();
    return true;
  }

  const parents = [...(head ? [head] : []), ...(isMerged ? [] : merging)];
  const paragraphs = [subject, EXPLANATION, ...(conflicts.length > 0 ? [CONFLICTS + listSome(conflicts)] : [])];
  const commit = await commitTree(shadow, work.files, parents, paragraphs.join('\n\n'), await readSettings(worktree));
  const pack = await packObjects(shadow, worktree.gitDir, commit, parents);
  await inGitFolder(worktree.path, 'objects/pack', async (folder) => {
    // Git finds a pack by its index, so that goes last.
    for (const file of pack ? [pack, pack.replace(/pack$/, 'idx')] : [])
      await rename(file, join(folder, basename(file)));
  });

  /** The shadow has a hard link to each file as it was read, and git replaces a file to change it. */
  const replaceIfUnchanged = (name: string, content: Buffer) =>
    inGitFolder(worktree.path, dirname(name), (folder) => {
      const file = join(folder, basename(name));
      return replaceLocked(file, async () => {
        const [now, read] = await Promise.all([entryAt(file), entryAt(join(shadow.gitDir, name))]);
        return now?.ino === read?.ino ? content : undefined;
      });
    });
  const ref = work.head.startsWith('refs/') ? nameAsText(work.head) : 'HEAD';
  const isCommitted =
    (await replaceIfUnchanged('index', await readFile(await finishIndex()))) &&
    (await replaceIfUnchanged(ref, Buffer.from(`${commit}\n`)));
  if (isCommitted) await endOperation();
  return false;
}

async function readMergeHeads(shadow: GitLocation): Promise<string[]> {
  const ids = (await readSmallFile(join(shadow.gitDir, 'MERGE_HEAD')))?.match(/^[0-9a-f]{40,64}$/gm) ?? [];
  const commits: string[] = [];
  for (const id of ids) if ((await findCommit(shadow, id)) === id) commits.push(id);
  return commits;
}

/** Whether Brood made a commit for the child, read from the commit so that a repeated call says the same. */
export async function readLeftovers(shadow: GitLocation, commit: string): Promise<{ conflicts?: string } | undefined> {
  const lines = (await git(shadow, ['cat-file', 'commit', commit])).split('\n');
  if (!lines.includes(EXPLANATION)) return undefined;
  return { conflicts: lines.find((line) => line.startsWith(CONFLICTS))?.slice(CONFLICTS.length) };
}
