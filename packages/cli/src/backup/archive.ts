// A backup is one gzipped tar: the data folder's files under their own names, and the rest in one more folder.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { z } from 'zod';
import { tryLock } from '../file-lock.ts';

/** In the data folder while a backup is made, and in the archive. */
export const STATE_FOLDER = 'backup-state';
export const MANIFEST_FILE = 'manifest.json';
export const BACKUP_VERSION = 1;

export const manifestSchema = z.object({ version: z.number(), createdAt: z.string(), dataDir: z.string() });

export interface StoreFlags {
  data?: string;
  redis?: string;
  database?: string;
  json?: boolean;
}

/** What is copied in another way, or belongs to the processes that run now. */
export const isLeftOut = (name: string): boolean =>
  ['redis', 'gateways', 'brood.log', 'restoring', 'lost+found'].includes(name) ||
  /^history\.db|\.(lock|draft)$/.test(name);

/** Resolves to its exit code and what it complained of. `input` and `output` are file descriptors. */
export async function tar(args: string[], { input, output }: { input?: number; output?: number }) {
  const child = spawn('tar', args, {
    stdio: [input ?? 'ignore', output ?? 'ignore', 'pipe'],
    env: { PATH: process.env.PATH },
  });
  const [[code], complaints] = await Promise.all([once(child, 'close'), text(child.stderr as NodeJS.ReadableStream)]);
  return { code: code as number | null, complaints: complaints.trim().split('\n').filter(Boolean) };
}

/** Runs `work` with a folder of this name in the data folder, which is removed before and after. */
export async function withScratchFolder<T>(
  dataDir: string,
  name: string,
  work: (path: string) => Promise<T>,
): Promise<T> {
  const lock = await tryLock(join(dataDir, 'backup.lock'), 'exclusive');
  if (lock === undefined) throw new Error(`another backup or restore is using ${dataDir}`);
  const path = join(dataDir, name);
  const remove = () => rm(path, { recursive: true, force: true });
  try {
    await remove();
    return await work(path);
  } finally {
    await remove();
    closeSync(lock);
  }
}
