import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { maskInheritedFds } from './inherited-descriptors.ts';
import type { Launcher } from './launchers.ts';
import { LAUNCH_TIMEOUT_MS } from './namespaces.ts';

/** The exact bytes that a short command of our own prints. Undefined if it fails, or prints more than `maxBytes`. */
export async function outputOf(launcher: Launcher, command: string, workdir: string, maxBytes: number) {
  const descriptors: number[] = [];
  try {
    const {
      argv: [program = '', ...args],
      cwd,
      env,
      afterEnd,
    } = launcher(command, workdir, descriptors);
    const stdio = maskInheritedFds(['ignore', 'pipe', 'ignore', 'ignore', ...descriptors]);
    const child = spawn(program, args, { cwd, env, stdio, timeout: LAUNCH_TIMEOUT_MS, killSignal: 'SIGKILL' });
    const chunks: Buffer[] = [];
    let bytes = 0;
    (child.stdout as Readable).on('data', (chunk: Buffer) => {
      bytes += chunk.length;
      if (bytes > maxBytes) child.kill('SIGKILL');
      else chunks.push(chunk);
    });
    const [code] = await once(child, 'close').finally(afterEnd);
    return code === 0 && bytes <= maxBytes ? Buffer.concat(chunks) : undefined;
  } finally {
    for (const fd of descriptors) closeSync(fd);
  }
}
