import { randomUUID } from 'node:crypto';
import { closeSync, constants, type Dirent, openSync, read, readSync, type Stats } from 'node:fs';
import { access, lstat, mkdir, open, opendir, rename, rm } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { ignoring, OneAtATime } from '@brood/shared';
import { checkPath, explained, MAX_UPDATE_BYTES } from '../file-rules.ts';
import type { FolderEntry } from '../machine.ts';
import type { Reach } from './access-policy.ts';
import { belongsToGit } from './git-folder.ts';
import { destinationOf, errorCode } from './paths.ts';
import { type Pin, pin } from './file-ref.ts';

/** More than one tool result holds, so most reads are a single call. */
const FIRST_CHUNK_BYTES = 64 * 1024;
/** A reader that goes on is passing through a large file. */
const LATER_CHUNK_BYTES = 1024 * 1024;

/** By file, across all machines in this process. */
const writes = new OneAtATime();

const readInto = promisify(read);

export async function* readFile(reach: Reach, path: string): AsyncGenerator<Buffer> {
  try {
    yield* chunksOf(reach, absolute(reach, path));
  } catch (error) {
    throw explained(path, error);
  }
}

export async function* listFolder(reach: Reach, path: string): AsyncGenerator<FolderEntry> {
  let folder: Pin | undefined;
  try {
    folder = pinReadable(reach, absolute(reach, path));
    for await (const entry of await opendir(folder.heldPath, { bufferSize: 512 })) {
      if (reach.accessAt(join(folder.realPath, entry.name)) === 'hidden') continue;
      yield { name: entry.name, kind: kindOf(entry) };
    }
  } catch (error) {
    throw explained(path, error);
  } finally {
    folder?.release();
  }
}

/** The real path of a folder within reach. */
export function findFolder(reach: Reach, path: string): string {
  try {
    const folder = pinReadable(reach, absolute(reach, path));
    folder.release();
    if (!folder.stats.isDirectory()) throw new Error('not a directory');
    return folder.realPath;
  } catch (error) {
    throw explained(path, error);
  }
}

export function writeFile(reach: Reach, path: string, content: string | Buffer): Promise<void> {
  return writeWhole(reach, path, async () => content);
}

export function updateFile(reach: Reach, path: string, change: (content: Buffer) => Buffer): Promise<void> {
  return writeWhole(reach, path, async (target) => {
    const chunks: Buffer[] = [];
    for await (const chunk of chunksOf(reach, target, MAX_UPDATE_BYTES)) chunks.push(chunk);
    return change(Buffer.concat(chunks));
  });
}

async function* chunksOf(reach: Reach, path: string, maxBytes = Infinity): AsyncGenerator<Buffer> {
  const file = pinReadable(reach, path);
  const { size } = file.stats;
  let fd: number;
  try {
    demandRegularFile(file.stats);
    if (size > maxBytes) throw new Error(`${size} bytes is over the limit of ${maxBytes}; change it with a command`);
    fd = openSync(file.heldPath, constants.O_RDONLY | constants.O_NONBLOCK);
  } finally {
    file.release();
  }
  try {
    // Stopping at the size it had saves a last empty read, and ends the reading of a file that keeps growing.
    for (let position = 0; position < size; ) {
      const chunk = Buffer.allocUnsafe(Math.min(size - position, position ? LATER_CHUNK_BYTES : FIRST_CHUNK_BYTES));
      // The first chunk costs less to read than to hand to the thread pool.
      const bytesRead = position
        ? (await readInto(fd, chunk, 0, chunk.length, position)).bytesRead
        : readSync(fd, chunk, 0, chunk.length, 0);
      if (bytesRead === 0) return;
      position += bytesRead;
      yield chunk.subarray(0, bytesRead);
    }
  } finally {
    closeSync(fd);
  }
}

async function writeWhole(reach: Reach, path: string, produce: (target: string) => Promise<string | Buffer>) {
  try {
    if (path.endsWith('/')) throw new Error('names a folder, not a file');
    const target = destinationOf(absolute(reach, path));
    demandWritable(reach, target);
    await writes.run(target, async () => replace(reach, target, await produce(target)));
  } catch (error) {
    throw explained(path, error);
  }
}

/** Writes beside the target and renames: a crash or a full disk loses nothing, and no link is written through. */
async function replace(reach: Reach, target: string, content: string | Buffer): Promise<void> {
  const folder = await pinOrMakeFolder(reach, dirname(target));
  try {
    demandWritable(reach, join(folder.realPath, basename(target)));
    const held = join(folder.heldPath, basename(target));
    const old = await lstat(held).catch(ignoring('ENOENT'));
    if (old) {
      demandRegularFile(old);
      await access(held, constants.W_OK);
    }
    const draft = join(folder.heldPath, `.brood-${randomUUID()}.tmp`);
    const file = await open(draft, 'wx', old ? 0o600 : 0o666);
    try {
      await file.writeFile(content);
      if (old) {
        // Only root may give a file away, and only to a user whom its namespace knows.
        await file.chown(old.uid, old.gid).catch(ignoring('EPERM', 'EINVAL'));
        await file.chmod(old.mode & 0o777);
      }
      await file.close();
      await rename(draft, held);
    } catch (error) {
      await Promise.allSettled([file.close(), rm(draft)]);
      throw error;
    }
  } finally {
    folder.release();
  }
}

async function pinOrMakeFolder(reach: Reach, path: string): Promise<Pin> {
  try {
    return pin(path);
  } catch (error) {
    if (errorCode(error) !== 'ENOENT') throw error;
  }
  const parent = await pinOrMakeFolder(reach, dirname(path));
  try {
    demandWritable(reach, join(parent.realPath, basename(path)));
    const held = join(parent.heldPath, basename(path));
    await mkdir(held).catch(ignoring('EEXIST'));
    return pin(held);
  } finally {
    parent.release();
  }
}

function pinReadable(reach: Reach, path: string): Pin {
  let pinned: Pin | undefined;
  try {
    pinned = pin(path);
    reach.demand('read', pinned.realPath);
    return pinned;
  } catch (error) {
    // The answer must not tell what exists out of reach.
    if (!pinned) reach.demand('read', destinationOf(path));
    pinned?.release();
    throw error;
  }
}

function demandWritable(reach: Reach, realPath: string): void {
  reach.demand('write', realPath);
  if (belongsToGit(reach.root, realPath)) throw new Error("git's own files cannot be written; use git commands");
}

function demandRegularFile(stats: Stats): void {
  if (!stats.isFile()) throw new Error(stats.isDirectory() ? 'a folder, not a file' : 'not a regular file');
}

function absolute(reach: Reach, path: string): string {
  checkPath(path);
  return resolve(reach.cwd, path);
}

function kindOf(entry: Dirent): FolderEntry['kind'] {
  if (entry.isFile()) return 'file';
  if (entry.isDirectory()) return 'folder';
  return entry.isSymbolicLink() ? 'link' : 'other';
}
