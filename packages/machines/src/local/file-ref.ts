import { closeSync, constants, fstatSync, openSync, readlinkSync, realpathSync, type Stats, statSync } from 'node:fs';

/** Linux: a descriptor that names a file without opening it, so a FIFO or a device notices nothing. Node lacks the name. */
const O_PATH = 0o10000000;

/** A file or folder, held so that what was checked is what gets used. */
export interface Pin {
  /** Where it really is. */
  realPath: string;
  /** A path to it that swapping a link cannot divert. */
  heldPath: string;
  stats: Stats;
  release(): void;
}

/** Synchronous, because these few look-ups cost less than one trip to the thread pool. */
export function pin(path: string): Pin {
  if (process.platform === 'linux') return pinDescriptor(path);
  // Elsewhere there is no sandbox, so a command that could race this check could as well open the file itself.
  const realPath = realpathSync.native(path);
  return { realPath, heldPath: realPath, stats: statSync(realPath), release() {} };
}

export function pinDescriptor(path: string): Pin & { fd: number } {
  const fd = openSync(path, O_PATH | constants.O_RDONLY);
  try {
    const heldPath = `/proc/self/fd/${fd}`;
    const shown = readlinkSync(heldPath);
    const stats = fstatSync(fd);
    // The kernel marks a file that was replaced just now. It is judged by the name it had.
    const realPath = stats.nlink === 0 ? shown.replace(/ \(deleted\)$/, '') : shown;
    return { fd, realPath, heldPath, stats, release: () => closeSync(fd) };
  } catch (error) {
    closeSync(fd);
    throw error;
  }
}
