// What erased runs have left in a transcript and in a session's files.
import { ATTACHMENTS_FILE, type ErasedRun, mediaOf, pdfTextFile, type Session } from '@brood/shared';
import type { Claim, Store } from '@brood/store';

/** Blanks the runs' entries in a session that stays, and deletes the files that no other run has. */
export async function removeContents(store: Store, key: string, runs: ErasedRun[], claim: Claim): Promise<void> {
  const { records, erased } = store;
  const ids = new Set(runs.map(({ runId }) => runId));
  const files = new Set(runs.flatMap((run) => run.files));
  await store.reviseSession(key, claim, (change, session) => {
    const { pendingMarks = [], attachmentsId } = session;
    if (pendingMarks.some(({ runId }) => ids.has(runId)))
      change.saveSession(session, { pendingMarks: pendingMarks.filter(({ runId }) => !ids.has(runId)) });
    if (attachmentsId && files.has(ATTACHMENTS_FILE)) change.saveSession(session, { attachmentsId: undefined });
  });
  const session = await records.session(key);
  if (!session) return;

  // Files go first, since only the entries name them.
  const inUse = new Set((await records.runs(session.open)).flatMap(({ spec }) => spec.media ?? []).map(({ id }) => id));
  for await (const page of erased.contents.entriesOf(session))
    for (const { entry } of page) for (const { id } of mediaOf(entry)) (ids.has(entry.runId) ? files : inUse).add(id);
  const unused = [...files].filter((name) => !inUse.has(name));
  await erased.contents.deleteFiles(session, [...unused, ...unused.map(pdfTextFile)]);

  for await (const page of erased.contents.entriesOf(session))
    await erased.contents.blank(page.filter(({ entry }) => ids.has(entry.runId)));
}

/** Deletes the copies of workspace files, such as MEMORY.md, that a session's prompts were made from. */
export async function removePinnedFiles({ erased }: Store, session: Session): Promise<void> {
  for await (const page of erased.contents.entriesOf(session))
    for (const { entry } of page)
      if (entry.role === 'user' && entry.filesId) await erased.contents.deleteSharedText(entry.filesId);
}
