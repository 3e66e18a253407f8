/**
 * Finds the parts of a folder's repository that lie outside the folder, so that git works in the sandbox. A command
 * can write any pointer in the folder, so each part needs evidence that no command can forge.
 */
import { existsSync, lstatSync, readdirSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { AccessPolicy, PathRule } from './access-policy.ts';
import { findBorrowedObjects } from './git-alternates.ts';
import { commonFolderOf, gitFolderOf, readPointer } from './git-folder.ts';
import { readIndexes } from './secrets/git-index.ts';

/** One unchanged file is enough, and nearly always the first is. */
const MAX_FILES_TRIED = 200;
/** Where an index entry has its inode, counted from its ctime (gitformat-index). */
const INODE_OFFSET = 20;

/** What to mount besides the policy's own folders. */
export async function findGitMounts(policy: AccessPolicy, marksFolder?: string): Promise<PathRule[]> {
  const { root } = policy;
  const isOutside = (path: string) => policy.accessAt(path) === undefined;
  // Worktrees and guests' workspaces lie in the data folder, and have no part in a repository of the operator's.
  if (!isOutside(dirname(root))) return [];
  const own = gitFolderOf(root);
  const rules: PathRule[] = [];

  let top = dirname(root);
  while (top !== dirname(top) && !existsSync(join(top, '.git'))) top = dirname(top);
  const above = gitFolderOf(top);
  const isSubfolder = (own === above || !existsSync(own)) && isOutside(above) && tracksFilesOf(above, root);
  if (isSubfolder) {
    // The files outside root are missing in the sandbox, so a commit could record their deletion.
    const pointer = lstatSync(join(top, '.git')).isFile() ? [join(top, '.git')] : [];
    rules.push(...[...pointer, commonFolderOf(above)].map((path): PathRule => ({ path, access: 'read' })));
  } else if (isOutside(own)) {
    if (!pointsBack(own, root) && !tracksFilesOf(own, root)) return [];
    rules.push({ path: commonFolderOf(own), access: policy.accessAt(root) === 'write' ? 'write' : 'read' });
  }
  const borrowed = await findBorrowedObjects(commonFolderOf(isSubfolder ? above : own), marksFolder);
  rules.push(...borrowed.map((path): PathRule => ({ path, access: 'read' })));
  return rules.filter(({ path }) => isOutside(path));
}

/** A linked worktree's git folder names its checkout. */
function pointsBack(gitFolder: string, root: string): boolean {
  const named = readPointer(join(gitFolder, 'gitdir'));
  return (
    named !== undefined && resolve(gitFolder, named) === join(root, '.git') && commonFolderOf(gitFolder) !== gitFolder
  );
}

/** Whether git has indexed a file of root as it is now. A command can choose neither a file's ctime nor its inode. */
function tracksFilesOf(gitFolder: string, root: string): boolean {
  const indexes = readIndexes(gitFolder);
  if (indexes.length === 0) return false;
  return someFilesOf(root).some((file) => {
    const stats = lstatSync(file, { bigint: true, throwIfNoEntry: false });
    if (!stats) return false;
    const ctime = Buffer.alloc(8);
    ctime.writeUInt32BE(Number(BigInt.asUintN(32, stats.ctimeNs / 10n ** 9n)));
    ctime.writeUInt32BE(Number(stats.ctimeNs % 10n ** 9n), 4);
    return indexes.some((index) => {
      for (
        let at = index.indexOf(ctime);
        at >= 0 && at + INODE_OFFSET + 4 <= index.length;
        at = index.indexOf(ctime, at + 1)
      ) {
        if (index.readUInt32BE(at + INODE_OFFSET) === Number(BigInt.asUintN(32, stats.ino))) return true;
      }
      return false;
    });
  });
}

/** The files nearest to the top. */
function someFilesOf(root: string): string[] {
  const [folders, files] = [[root], [] as string[]];
  for (let next = 0; next < Math.min(folders.length, MAX_FILES_TRIED) && files.length < MAX_FILES_TRIED; next++) {
    try {
      for (const entry of readdirSync(folders[next] as string, { withFileTypes: true })) {
        if (entry.name !== 'node_modules')
          (entry.isDirectory() ? folders : files).push(join(entry.parentPath, entry.name));
      }
    } catch {
      // A folder that cannot be read has no evidence to give.
    }
  }
  return files.slice(0, MAX_FILES_TRIED);
}
