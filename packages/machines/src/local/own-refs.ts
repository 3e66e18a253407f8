/** Keeps commands from moving or deleting Brood's refs in a person's repository, while git works as usual. */
import { existsSync, lchownSync, mkdirSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { inFolder } from './file-ref.ts';
import { entriesOf, resolveSymlinks } from './paths.ts';
import { readRegularFile } from './secrets/kinds.ts';

const REF_FOLDERS = ['refs/brood', 'refs/heads/brood'];
const CHILDREN_REFS = ['refs/heads/brood', 'refs/brood/worktrees', 'refs/brood/snapshots'];
/** Git removes an empty folder of refs, and a mount goes with its folder. It takes no `.lock` file for a ref. */
const KEEP_FILE = '_.lock';
/** Room for two million refs. */
const MAX_PACKED_BYTES = 256 * 1024 * 1024;
const PACKED_REF = /^([0-9a-f]{40,64}) (refs\/(?:heads\/)?brood(?:\/\w[\w-]*)+)$/gm;

/**
 * The folders to mount read-only. One that is missing is made, so that refs written while the command runs are safe too.
 * A repository that `isNested` may be an agent's own clone, which it may delete, unless children have worked on it.
 */
export function protectOwnRefs(gitFolder: string, isNested: boolean): string[] {
  const packed = readPacked(gitFolder);
  const hasChildren = () =>
    CHILDREN_REFS.some(
      (name) =>
        entriesOf(join(gitFolder, name)).some((entry) => entry.name !== KEEP_FILE) || packed.includes(` ${name}/`),
    );
  if (isNested && !hasChildren()) return [];
  unpack(gitFolder, packed);
  // Git allows no branch under the name of another.
  const wanted = packed.includes(' refs/heads/brood\n') ? REF_FOLDERS.slice(0, 1) : REF_FOLDERS;
  return wanted
    .map((name) => join(gitFolder, name))
    .filter((folder) => {
      if (!existsSync(join(folder, KEEP_FILE)) && existsSync(join(gitFolder, 'refs/heads')))
        inMadeFolder(gitFolder, folder, (path) => writeFileSync(join(path, KEEP_FILE), '', { flag: 'wx' }));
      return existsSync(`${folder}/`) && resolveSymlinks(folder) === folder;
    });
}

const readPacked = (gitFolder: string): Buffer =>
  readRegularFile(join(gitFolder, 'packed-refs'), MAX_PACKED_BYTES) ?? Buffer.alloc(0);

/**
 * Gives each packed ref a file, which git prefers. So `packed-refs` can stay writable, as deleting any branch needs.
 * This follows git's locking: whoever deletes a ref holds its lock while they rewrite `packed-refs`.
 */
function unpack(gitFolder: string, packed: Buffer): void {
  if (!packed.includes('/brood/')) return;
  const locks = [...packed.toString('latin1').matchAll(PACKED_REF)]
    .map(([line, id, ref = '']) => ({ line, id, path: join(gitFolder, ref) }))
    .filter(({ path }) => !existsSync(path))
    .filter(({ id, path }) =>
      inMadeFolder(gitFolder, dirname(path), (folder) =>
        writeFileSync(join(folder, `${basename(path)}.lock`), `${id}\n`, { flag: 'wx' }),
      ),
    );
  if (locks.length === 0) return;
  const current = new Set(readPacked(gitFolder).toString('latin1').split('\n'));
  for (const { line, path } of locks) {
    inFolder(dirname(path), (folder) => {
      const file = join(folder, basename(path));
      if (current.has(line) && !existsSync(file)) renameSync(`${file}.lock`, file);
      else rmSync(`${file}.lock`);
    });
  }
}

function inMadeFolder(gitFolder: string, folder: string, act: (path: string) => void): boolean {
  let parent = gitFolder;
  for (const name of relative(gitFolder, folder).split('/')) {
    if (!existsSync(join(parent, name))) inFolder(parent, (path) => makeLikeParent(path, name));
    parent = join(parent, name);
  }
  return inFolder(folder, act);
}

/** Root must leave no folder in a repository that its owner cannot write to. */
function makeLikeParent(parent: string, name: string): void {
  const { uid, gid } = statSync(parent);
  mkdirSync(join(parent, name));
  if (process.getuid?.() === 0) lchownSync(join(parent, name), uid, gid);
}
