import { randomUUID } from 'node:crypto';
import { closeSync, constants, type Dirent, openSync, read, readSync, type Stats } from 'node:fs';
import { access, lstat, mkdir, open, opendir, rename, rm } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { ignoring, OneAtATime } from '@brood/shared';
import { checkPath, fileError, MAX_UPDATE_BYTES } from '../file-rules.ts';
import type { FolderEntry } from '../machine.ts';
import type { AccessPolicy } from './access-policy.ts';
import type { FileRef } from './file-ref.ts';
import { belongsToGit } from './git-folder.ts';
import { errorCode } from './paths.ts';

/** More than one tool result holds, so most reads are a single call. */
const FIRST_CHUNK_BYTES = 64 * 1024;
/** A caller that wants a second chunk is probably reading all of a large file. */
const LATER_CHUNK_BYTES = 1024 * 1024;

/** Serialises writes to each file, across all machines in this process. */
const writes = new OneAtATime();

const readInto = promisify(read);

export async function* readFile(policy: AccessPolicy, path: string): AsyncGenerator<Buffer> {
  try {
    yield* chunksOf(policy, absolute(policy, path));
  } catch (error) {
    throw fileError(path, error);
  }
}

export async function* listFolder(policy: AccessPolicy, path: string): AsyncGenerator<FolderEntry> {
  let folder: FileRef | undefined;
  try {
    folder = openReadableRef(policy, absolute(policy, path));
    for await (const entry of await opendir(folder.stablePath, { bufferSize: 512 })) {
      const realPath = join(folder.realPath, entry.name);
      if (policy.accessAt(realPath) === 'hidden' || policy.secrets?.hides(realPath)) continue;
      yield { name: entry.name, kind: kindOf(entry) };
    }
  } catch (error) {
    throw fileError(path, error);
  } finally {
    folder?.release();
  }
}

/** The real path of a folder or regular file that the policy allows reading. */
export function findFileOrFolder(policy: AccessPolicy, path: string): { realPath: string; isFolder: boolean } {
  try {
    const { realPath, stats, release } = openReadableRef(policy, absolute(policy, path));
    release();
    if (!stats.isDirectory()) assertRegularFile(stats);
    return { realPath, isFolder: stats.isDirectory() };
  } catch (error) {
    throw fileError(path, error);
  }
}

export function findFolder(policy: AccessPolicy, path: string): string {
  const { realPath, isFolder } = findFileOrFolder(policy, path);
  if (!isFolder) throw fileError(path, new Error('not a directory'));
  return realPath;
}

export function writeFile(policy: AccessPolicy, path: string, content: string | Buffer): Promise<void> {
  return writeAtomically(policy, path, async () => content);
}

export function updateFile(
  policy: AccessPolicy,
  path: string,
  change: (content: Buffer) => Buffer,
  create = false,
): Promise<void> {
  return writeAtomically(policy, path, async (target) => {
    const chunks: Buffer[] = [];
    try {
      for await (const chunk of chunksOf(policy, target, MAX_UPDATE_BYTES)) chunks.push(chunk);
    } catch (error) {
      if (!create || errorCode(error) !== 'ENOENT') throw error;
    }
    return change(Buffer.concat(chunks));
  });
}

async function* chunksOf(policy: AccessPolicy, path: string, maxBytes = Infinity): AsyncGenerator<Buffer> {
  const file = openReadableRef(policy, path);
  const { size } = file.stats;
  let fd: number;
  try {
    assertRegularFile(file.stats);
    if (size > maxBytes) throw new Error(`${size} bytes is over the limit of ${maxBytes}; change it with a command`);
    fd = openSync(file.stablePath, constants.O_RDONLY | constants.O_NONBLOCK);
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

async function writeAtomically(
  policy: AccessPolicy,
  path: string,
  produce: (target: string) => Promise<string | Buffer>,
) {
  try {
    if (path.endsWith('/')) throw new Error('names a folder, not a file');
    const askedAs = absolute(policy, path);
    const target = policy.view.resolve(askedAs);
    assertWritable(policy, target, askedAs);
    await writes.run(target, async () => replace(policy, target, await produce(target)));
  } catch (error) {
    throw fileError(path, error);
  }
}

/** Writes beside the target and renames: a crash or a full disk loses nothing, and no link is written through. */
async function replace(policy: AccessPolicy, target: string, content: string | Buffer): Promise<void> {
  const folder = await openOrMakeFolder(policy, dirname(target));
  try {
    assertWritable(policy, join(folder.realPath, basename(target)));
    const entryPath = join(folder.stablePath, basename(target));
    const old = await lstat(entryPath).catch(ignoring('ENOENT'));
    if (old) {
      assertRegularFile(old);
      await access(entryPath, constants.W_OK);
    }
    policy.secrets?.noteWrite(join(folder.realPath, basename(target)), content);
    const temporary = join(folder.stablePath, `.brood-${randomUUID()}.tmp`);
    const file = await open(temporary, 'wx', old ? 0o600 : 0o666);
    try {
      await file.writeFile(content);
      if (old) {
        // Only root may change a file's owner, and only to a user mapped in its namespace.
        await file.chown(old.uid, old.gid).catch(ignoring('EPERM', 'EINVAL'));
        await file.chmod(old.mode & 0o777);
      }
      await file.close();
      await rename(temporary, entryPath);
    } catch (error) {
      await Promise.allSettled([file.close(), rm(temporary)]);
      throw error;
    }
  } finally {
    folder.release();
  }
}

async function openOrMakeFolder(policy: AccessPolicy, path: string): Promise<FileRef> {
  try {
    return policy.view.open(path);
  } catch (error) {
    if (errorCode(error) !== 'ENOENT') throw error;
  }
  const parent = await openOrMakeFolder(policy, dirname(path));
  try {
    assertWritable(policy, join(parent.realPath, basename(path)));
    const entryPath = join(parent.stablePath, basename(path));
    await mkdir(entryPath).catch(ignoring('EEXIST'));
    return policy.view.open(join(parent.realPath, basename(path)));
  } finally {
    parent.release();
  }
}

function openReadableRef(policy: AccessPolicy, path: string): FileRef {
  let ref: FileRef | undefined;
  try {
    ref = policy.view.open(path);
    policy.assertAccess('read', ref.realPath, path);
    return ref;
  } catch (error) {
    // The error must not reveal whether a forbidden path exists.
    if (!ref) policy.assertAccess('read', policy.view.resolve(path));
    ref?.release();
    throw error;
  }
}

function assertWritable(policy: AccessPolicy, realPath: string, askedAs?: string): void {
  policy.assertAccess('write', realPath, askedAs);
  if (belongsToGit(policy.root, realPath)) throw new Error("git's own files cannot be written; use git commands");
}

function assertRegularFile(stats: Stats): void {
  if (!stats.isFile()) throw new Error(stats.isDirectory() ? 'a folder, not a file' : 'not a regular file');
}

function absolute(policy: AccessPolicy, path: string): string {
  checkPath(path);
  return resolve(policy.cwd, path);
}

function kindOf(entry: Dirent): FolderEntry['kind'] {
  if (entry.isFile()) return 'file';
  if (entry.isDirectory()) return 'folder';
  return entry.isSymbolicLink() ? 'link' : 'other';
}
