// Bounds what a guest puts in the history database as attachments, images and PDFs.
import { forbidden, HistoryUnavailable, hasOwnWorkspace, type Principal, type Refusal } from '@brood/shared';
import type { Store } from '@brood/store';

/** Counting a small file as this much also bounds the number of rows that each check adds up. */
const MIN_FILE_BYTES = 64 * 1024;

/**
 * Why `sender` may add no file to a session of `ownerId`. Files are counted once they have left Redis, which they do at
 * once, so only those that are on their way can pass the limit.
 */
export async function storageRefusal(store: Store, sender: Principal, ownerId: string): Promise<Refusal | undefined> {
  if (!hasOwnWorkspace(sender)) return undefined;
  const { maxDiskMb } = store.config.principals;
  const used = await store.history
    .read((reader) => reader.fileBytes(ownerId, MIN_FILE_BYTES))
    .catch((error) => {
      // Work goes on while the database is down, and Redis's own limit holds meanwhile.
      if (!(error instanceof HistoryUnavailable)) throw error;
    });
  if ((used ?? 0) < maxDiskMb * 1024 * 1024) return undefined;
  return forbidden(
    'storage_full',
    `Stored attachments, images and PDFs have reached ${maxDiskMb} MB (principals.maxDiskMb). To make room, delete a session that has some.`,
  );
}
