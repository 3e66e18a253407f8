// Limits and errors that file operations share on every kind of machine.
import { getSystemErrorMap } from 'node:util';

/** An update holds a few copies of the file in memory. No source file comes near this. */
export const MAX_UPDATE_BYTES = 16 * 1024 * 1024;
/** Linux's own limit. */
const MAX_PATH_CHARS = 4096;

export function checkPath(path: string): void {
  if (path.length > MAX_PATH_CHARS) throw new Error(`a path may have at most ${MAX_PATH_CHARS} characters`);
  if (path.includes('\0')) throw new Error('a path cannot hold a NUL character');
  if (path === '~' || path.startsWith('~/')) throw new Error('~ is not expanded; give a path in the working folder');
}

/** An error that names the path as the caller gave it. Node's own would name a descriptor or a symlink's target. */
export function fileError(path: string, cause: unknown): Error {
  const { errno, message } = cause as NodeJS.ErrnoException;
  const reason = (errno && getSystemErrorMap().get(errno)?.[1]) || message;
  return new Error(`${path.slice(0, MAX_PATH_CHARS) || '.'}: ${reason}`, { cause });
}
