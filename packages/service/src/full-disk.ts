import { statfs } from 'node:fs/promises';

/** How long work that only a full disk holds up waits for room. */
export const FULL_DISK_WAIT_MS = 600_000;
/** Others take and free a little all the time, so a full disk seldom shows 0. */
const FULL_DISK_BYTES = 8 * 1024 * 1024;

/** Whether any of these folders lies on one. Git words a full disk in many ways, so the disk is asked. */
export async function isDiskFull(...folders: string[]): Promise<boolean> {
  const disks = await Promise.all(folders.map((folder) => statfs(folder).catch(() => undefined)));
  return disks.some((disk) => disk && disk.bavail * disk.bsize < FULL_DISK_BYTES);
}
