import { hash, randomBytes, randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { chmod, link, mkdir, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';

const SECRET_BYTES = 24;
const GUEST_HASH_CHARS = 12;
const STICKY_BIT = 0o1000;

export const dataDirPath = (asked?: string): string => resolve(asked || join(homedir(), '.brood'));

/** Creates the data folder, makes it private to this user, and returns its absolute path. */
export async function prepareDataDir(asked?: string): Promise<string> {
  const dir = dataDirPath(asked);
  try {
    await mkdir(dir, { recursive: true, mode: 0o700 });
    const { uid, mode } = await stat(dir);
    // Leave the mode alone if another user owns the folder, or if it is shared like /tmp.
    if (uid === process.getuid?.() && !(mode & STICKY_BIT)) await chmod(dir, 0o700);
  } catch (error) {
    throw new Error(`cannot use ${dir} as the data folder: ${(error as Error).message}`);
  }
  return dir;
}

/** Where users' checkouts are saved before a turn changes them. */
export const checkpointsFolder = (dataDir: string): string => join(dataDir, 'checkpoints');

/** Holds a small file, named by a hash, for each file like `.env` that a run wrote and so may read again. */
export const writtenSecretsFolder = (dataDir: string): string => join(dataDir, 'written-secrets');

/** Holds an empty file for each folder that a sandboxed command could write to, made before the first one. */
export const firstCommandsFolder = (dataDir: string): string => join(dataDir, 'first-commands');

/** Where the files attached to a spawn are staged. */
export const attachmentsFolder = (dataDir: string, id: string): string => join(dataDir, 'attachments', id);

/**
 * Holds every file that is a guest's own, and is made only once it is used. The hash keeps apart names that differ only in
 * case, which some file systems ignore.
 */
export const guestFolder = (dataDir: string, principalId: string): string =>
  join(
    dataDir,
    'guests',
    `${principalId.replace(/[^\w-]/g, '_')}-${hash('sha256', principalId).slice(0, GUEST_HASH_CHARS)}`,
  );

/** Where a guest's tools work, in place of the agent's workspace. */
export const guestWorkspace = (dataDir: string, principalId: string): string =>
  join(guestFolder(dataDir, principalId), 'workspace');

export async function adminToken(dataDir: string, env = process.env): Promise<string> {
  return env.BROOD_TOKEN?.trim() || readOrCreateSecret(join(dataDir, 'token'));
}

/** The secret in a file, generated on first use. Processes that race to generate it all get the winner's. */
export async function readOrCreateSecret(file: string): Promise<string> {
  if (!existsSync(file)) {
    await publish(file, `${randomBytes(SECRET_BYTES).toString('hex')}\n`, link).catch((error) => {
      if (error.code !== 'EEXIST') throw error;
    });
  }
  const secret = (await readFile(file, 'utf8')).trim();
  if (!secret) throw new Error(`${file} is empty: delete it to have a new secret generated`);
  return secret;
}

/** Writes a file so that a reader, or a crash, finds either the old text or the new. */
export function writeFileAtomically(file: string, text: string): Promise<void> {
  return publish(file, text, rename);
}

async function publish(file: string, text: string, move: typeof link): Promise<void> {
  const draft = `${file}.${randomUUID()}.draft`;
  try {
    await writeFile(draft, text, { mode: 0o600, flush: true });
    await move(draft, file);
  } finally {
    await rm(draft, { force: true });
  }
}
