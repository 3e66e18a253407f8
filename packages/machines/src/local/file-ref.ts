import { closeSync, constants, fstatSync, openSync, readlinkSync, realpathSync, type Stats, statSync } from 'node:fs';

/** Linux: a descriptor that names a file without opening it, so a FIFO or a device notices nothing. Node lacks the name. */
const O_PATH = 0o10000000;

/** An open reference to a file or folder, so that it cannot be swapped between a check and its use. */
export interface FileRef {
  /** Its path with symlinks resolved. */
  realPath: string;
  /** A path that still names it if a symlink is swapped. */
  stablePath: string;
  stats: Stats;
  release(): void;
}

/** Synchronous, because these few look-ups cost less than one trip to the thread pool. */
export function openRef(path: string): FileRef {
  if (process.platform === 'linux') return openDescriptorRef(path);
  // Elsewhere there is no sandbox, so a command that could race this check could as well open the file itself.
  const realPath = realpathSync.native(path);
  return { realPath, stablePath: realPath, stats: statSync(realPath), release() {} };
}

export function openDescriptorRef(path: string): FileRef & { fd: number } {
  const fd = openSync(path, O_PATH | constants.O_RDONLY);
  try {
    const stablePath = `/proc/self/fd/${fd}`;
    const shown = readlinkSync(stablePath);
    const stats = fstatSync(fd);
    // The kernel appends " (deleted)" to a file that was just replaced. Check it by its former name.
    const realPath = stats.nlink === 0 ? shown.replace(/ \(deleted\)$/, '') : shown;
    return { fd, realPath, stablePath, stats, release: () => closeSync(fd) };
  } catch (error) {
    closeSync(fd);
    throw error;
  }
}

/** Acts in the folder itself, wherever a link may since have been made to lead. Says whether that worked. */
export function inFolder(folder: string, act: (stablePath: string) => void): boolean {
  let ref: FileRef | undefined;
  try {
    ref = openDescriptorRef(folder);
    if (ref.realPath === folder) act(ref.stablePath);
    return ref.realPath === folder;
  } catch {
    // If we may not change the folder, neither may a command.
    return false;
  } finally {
    ref?.release();
  }
}
