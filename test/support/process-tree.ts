import type { ChildProcess } from 'node:child_process';
import { readFile } from 'node:fs/promises';

/** Signals a process that was started here, and then its own children. Linux only. */
export async function signalWithChildren(parent: ChildProcess, signal: NodeJS.Signals): Promise<void> {
  parent.kill(signal);
  const children = await readFile(`/proc/${parent.pid}/task/${parent.pid}/children`, 'utf8').catch(() => '');
  for (const pid of children.split(' ').filter(Boolean)) {
    try {
      process.kill(Number(pid), signal);
    } catch {
      // It has just ended.
    }
  }
}
