// Format 1 kept archived transcripts and sessions, and worktrees' diffs, as files in the data folder.
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { opendir, readFile, rename, rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { createdWorktree, DIFF_FILE, emptyBatch, type HistoryBatch, ignoring, type Session } from '@brood/shared';

const FOLDERS = ['archive', 'diffs'];
const BATCH_CHARS = 4_000_000;
const BATCH_FILES = 1000;

/** Another process may have finished the import, and be removing the files. */
const readIfThere = (path: string) => readFile(path, 'utf8').catch(ignoring('ENOENT'));

async function* filesUnder(folder: string, suffix: string): AsyncGenerator<string> {
  for await (const entry of (await opendir(folder).catch(ignoring('ENOENT'))) ?? []) {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) yield* filesUnder(path, suffix);
    else if (entry.name.endsWith(suffix)) yield path;
  }
}

/** The sessions that had left Redis, without those that were deleted since. */
async function* archivedSessions(dataDir: string): AsyncGenerator<Session> {
  for await (const path of filesUnder(join(dataDir, 'archive/sessions'), '.json')) {
    const [deletedUpTo = '0', json] = [await readIfThere(`${path}.deleted`), await readIfThere(path)];
    const session = json && JSON.parse(json);
    if (session && session.updatedAt > Number(deletedUpTo)) yield { ...session, version: session.updatedAt * 1000 };
  }
}

/** The folders' contents as batches for the database. `inRedis` are the sessions that are still there. */
export async function* archiveBatches(dataDir: string, inRedis: AsyncIterable<Session>): AsyncGenerator<HistoryBatch> {
  const principals = new Map<string, string>();
  const noteOwner = ({ past, principalId, inheritedSegments = 0 }: Session) => {
    for (const [place, { transcriptId }] of past.entries())
      if (place >= inheritedSegments || !principals.has(transcriptId)) principals.set(transcriptId, principalId);
  };
  let [batch, files, chars] = [emptyBatch(), 0, 0];
  function* added(size: number): Generator<HistoryBatch> {
    [files, chars] = [files + 1, chars + size];
    if (files < BATCH_FILES && chars < BATCH_CHARS) return;
    yield batch;
    [batch, files, chars] = [emptyBatch(), 0, 0];
  }

  async function* addDiff(session: Session): AsyncGenerator<HistoryBatch> {
    const { transcriptId, principalId } = session;
    const path = createdWorktree(session)?.checkout.path;
    const name = path && `${createHash('sha256').update(path).digest('hex')}.json`;
    const data = name && (await readIfThere(join(dataDir, 'diffs', name)));
    if (!data) return;
    batch.files.push({ transcriptId, principalId, name: DIFF_FILE, data });
    yield* added(data.length);
  }

  if (!FOLDERS.some((name) => existsSync(join(dataDir, name)))) return;
  for await (const session of inRedis) {
    noteOwner(session);
    yield* addDiff(session);
  }
  for await (const session of archivedSessions(dataDir)) {
    noteOwner(session);
    batch.sessions.push({ session, length: 0, counters: {} });
    yield* added(0);
    yield* addDiff(session);
  }
  for await (const path of filesUnder(join(dataDir, 'archive/transcripts'), '.jsonl')) {
    const [transcriptId, text = ''] = [basename(path, '.jsonl'), await readIfThere(path)];
    const principalId = principals.get(transcriptId) ?? '';
    batch.entries.push({ transcriptId, principalId, from: 0, lines: text.split('\n').slice(0, -1) });
    yield* added(text.length);
  }
  if (files > 0) yield batch;
}

/** Each is renamed first, so that no import ever finds a part of it. */
export async function removeImportedFolders(dataDir: string): Promise<void> {
  for (const folder of FOLDERS.map((name) => join(dataDir, name))) {
    await rename(folder, `${folder}.imported`).catch(ignoring('ENOENT'));
    await rm(`${folder}.imported`, { recursive: true, force: true, maxRetries: 3 });
  }
}
