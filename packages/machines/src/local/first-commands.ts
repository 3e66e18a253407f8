// Records when a command first ran in a folder. A mark is a file that was made at that time, and holds the folder's path.
import { lstatSync, mkdirSync, writeFileSync } from 'node:fs';
import { readdir, readFile, rm, stat } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { DAY_MS, ignoring } from '@brood/shared';
import { errorCode } from './paths.ts';

/** A folder that is not at its path may only have been moved. Its next command records the new path. */
const KEEP_MISSING_MS = 30 * DAY_MS;

/** It follows a folder through a move, and a new folder at the same path has another. */
function markOf(folder: string, marksFolder: string): string {
  const { ino, birthtimeNs } = lstatSync(folder, { bigint: true });
  return join(marksFolder, `${ino}-${birthtimeNs}`);
}

/** Records that a command is about to run in a folder, where nobody who cleans that folder deletes the record. */
export function markFirstCommand(folder: string, marksFolder: string): void {
  const mark = markOf(folder, marksFolder);
  try {
    mkdirSync(marksFolder, { recursive: true });
    writeFileSync(mark, folder);
  } catch {
    // On a full disk, a command must still be able to delete files. `.brood` tells the time until the next one.
  }
}

/** The first sandbox that can write to a folder marks it, and makes a `.brood` at its top, which no command can replace. */
export function firstCommandAt(folder: string, marksFolder: string | undefined): number {
  // The one in the home is the data folder.
  const marks = [folder !== homedir() && join(folder, '.brood'), marksFolder && markOf(folder, marksFolder)];
  const times = marks.flatMap((path) => (path && lstatSync(path, { throwIfNoEntry: false })?.birthtimeMs) || []);
  return Math.min(
    ...times,
    folder === dirname(folder) ? Number.POSITIVE_INFINITY : firstCommandAt(dirname(folder), marksFolder),
  );
}

/** Deletes the marks of folders that are gone, and have had no command for a long time. */
export async function pruneFirstCommands(marksFolder: string): Promise<void> {
  for (const name of (await readdir(marksFolder).catch(ignoring('ENOENT'))) ?? []) {
    const mark = join(marksFolder, name);
    const usedAt = (await stat(mark).catch(ignoring('ENOENT')))?.mtimeMs;
    if (usedAt === undefined || Date.now() - usedAt < KEEP_MISSING_MS) continue;
    // An empty one was written on a full disk.
    const folder = await readFile(mark, 'utf8').catch(ignoring('ENOENT'));
    if (folder && isGone(folder, mark)) await rm(mark, { force: true });
  }
}

/** A folder that we cannot look at may still be there. */
function isGone(folder: string, mark: string): boolean {
  try {
    return markOf(folder, dirname(mark)) !== mark;
  } catch (error) {
    return ['ENOENT', 'ENOTDIR'].includes(errorCode(error) ?? '');
  }
}
