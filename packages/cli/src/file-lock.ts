import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, constants, openSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

type Mode = 'shared' | 'exclusive';

/** O_SHLOCK and O_EXLOCK, with which macOS locks a file as it opens it. */
const DARWIN_FLAGS = { shared: 0x10, exclusive: 0x20 };
const OPEN_FLAGS = constants.O_RDWR | constants.O_CREAT;
const RETRY_MS = 20;

/**
 * Takes a flock(2) lock and returns the descriptor that holds it, or nothing if another process holds a conflicting one.
 * The kernel drops it when the last copy of the descriptor closes, so not even `kill -9` leaves a stale lock.
 */
export async function tryLock(file: string, mode: Mode): Promise<number | undefined> {
  if (process.platform === 'darwin') {
    try {
      return openSync(file, OPEN_FLAGS | constants.O_NONBLOCK | DARWIN_FLAGS[mode], 0o600);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'EAGAIN') return undefined;
      throw error;
    }
  }
  // Node has no flock call. A lock belongs to the open file, so one that flock(1) takes on our descriptor outlives it.
  const fd = openSync(file, OPEN_FLAGS, 0o600);
  const flock = spawn('flock', [mode === 'shared' ? '-s' : '-x', '-n', '3'], { stdio: ['ignore', 'ignore', 2, fd] });
  const [status] = await once(flock, 'exit');
  if (status === 0) return fd;
  closeSync(fd);
  if (status !== 1) throw new Error(`cannot lock ${file}: flock exited with ${status}`);
  return undefined;
}

export async function waitForLock(file: string, mode: Mode, timeoutMs: number): Promise<number> {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(RETRY_MS)) {
    const fd = await tryLock(file, mode);
    if (fd !== undefined) return fd;
  }
  throw new Error(`another process has held ${file} for ${timeoutMs / 1000} s`);
}
