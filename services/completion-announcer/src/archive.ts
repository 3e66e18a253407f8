// Takes finished work out of Redis's memory.

import { rm } from 'node:fs/promises';
import { attachmentsFolder, type ServiceContext } from '@brood/service';
import {
  ADMIN,
  archiveSession,
  type Change,
  forgetRun,
  hasCheckout,
  isEnded,
  isFinal,
  isPersistent,
  openToolJobs,
  type Run,
  retentionMs,
  type Session,
  type WorkItemKind,
} from '@brood/shared';
import type { Claim, Store } from '@brood/store';

const MIN_POSTPONE_MS = 500;
const MAX_POSTPONE_MS = 60_000;

/** Retries soon at first, and less often the longer the wait has been. */
function postpone(change: Change, kind: WorkItemKind, id: string, since: number): void {
  const delayMs = Math.min(Math.max((change.now - since) / 4, MIN_POSTPONE_MS), MAX_POSTPONE_MS);
  change.add({ type: 'enqueue', kind, id, at: change.now + delayMs });
}

const isSettled = (run: Run): boolean => isFinal(run) && run.delivery.status !== 'pending';

/** A persistent session waits until its runs' records are removed, and any other only until their results are delivered. */
async function hasUnfinishedWork({ records, indexes }: Store, session: Session): Promise<boolean> {
  const { key, ended = [] } = session;
  const [ownWork, workBelow] = await Promise.all([
    isPersistent(session)
      ? indexes.runs(ADMIN, { sessionKey: key, limit: 1 }).then(({ items }) => items.length > 0)
      : records.runs(ended).then((runs) => !runs.every(isSettled)),
    indexes.hasWorkBelow(key),
  ]);
  return ownWork || workBelow;
}

async function removeAttachments({ dataDir }: ServiceContext, { attachmentsId }: Session): Promise<void> {
  if (attachmentsId) await rm(attachmentsFolder(dataDir, attachmentsId), { recursive: true, force: true });
}

async function moveTranscript(context: ServiceContext, change: Change, session: Session): Promise<void> {
  // They are staged again from Redis if the commit is refused.
  await removeAttachments(context, session);
  archiveSession(change, session, await context.store.transcripts.copyToArchive(session));
}

/** Moves a session's record after its transcript, unless its worktree or its children need it. Says whether it did. */
async function moveRecord(store: Store, change: Change, session: Session): Promise<boolean> {
  const { key, archivedAt } = session;
  if (archivedAt === undefined || hasCheckout(session) || (await store.indexes.hasWorkBelow(key))) return false;
  await store.archive.putSession(session);
  change.removeSession(session);
  change.add({ type: 'dropCounters', sessionKey: key });
  return true;
}

/** When a session will have been idle for long enough. A one-task session that is busy has its timer set as its run ends. */
function dueAtOf({ now, config }: Change, session: Session): number | undefined {
  const { open, updatedAt, archiveAfterMs, archivedAt } = session;
  if (isPersistent(session)) return (open.length > 0 ? now : updatedAt) + retentionMs(config);
  if (archiveAfterMs === undefined || open.length > 0) return undefined;
  return archivedAt === undefined ? updatedAt + archiveAfterMs : updatedAt;
}

/**
 * Moves an idle session's transcript to the archive, and then its record. A run that starts meanwhile refuses the
 * commit, and sets the timer anew.
 */
export function archive(context: ServiceContext, key: string, claim: Claim): Promise<void> {
  const { store } = context;
  return store.transact(async (change) => {
    const session = await store.records.session(key);
    const dueAt = session && session.version > 0 ? dueAtOf(change, session) : undefined;
    if (!session || dueAt === undefined) return;
    if (change.now < dueAt) return change.add({ type: 'enqueue', kind: 'archive', id: key, at: dueAt });
    const isMoved = session.archivedAt !== undefined;
    // A one-task session's record is archived when its last run is removed, unless it was changed after that.
    if (isMoved && !isPersistent(session) && (await store.records.run(session.lastRunId ?? ''))) return;
    if (await hasUnfinishedWork(store, session)) return postpone(change, 'archive', key, dueAt);
    if (!isMoved) {
      await moveTranscript(context, change, session);
      if (isPersistent(session)) change.add({ type: 'enqueue', kind: 'archive', id: key });
    } else if (!(await moveRecord(store, change, session))) postpone(change, 'archive', key, dueAt);
  }, claim);
}

/** A deleted session's counters are kept while its children run, since each decrements them as it ends. */
async function dropCountersIfDeleted({ records, indexes }: Store, change: Change, sessionKey: string): Promise<void> {
  const [session, workBelow] = await Promise.all([records.session(sessionKey), indexes.hasWorkBelow(sessionKey)]);
  if (session || workBelow) return;
  change.add({ type: 'expectNoSession', sessionKey });
  change.add({ type: 'dropCounters', sessionKey });
}

/** Removes a deleted session's tombstone and files. History that a fork shares goes to the archive instead. */
export function purge(context: ServiceContext, key: string, claim: Claim): Promise<void> {
  const { store } = context;
  return store.transact(async (change) => {
    const tombstone = await store.records.session(key);
    if (!tombstone) return;
    if (tombstone.worktree) return postpone(change, 'purge', key, tombstone.updatedAt);
    // Its record may be in the archive, or on its way there. Until now the tombstone has masked it.
    if (tombstone.remainsOf && tombstone.archiveAfterMs !== undefined)
      await store.archive.deleteSession(tombstone.remainsOf, tombstone.updatedAt);
    await removeAttachments(context, tombstone);
    await store.media.remove(tombstone);
    // Its last transcript has a file too, if it was being archived as it was deleted.
    const own = tombstone.forked ? [] : [...tombstone.past.slice(tombstone.inheritedSegments ?? 0), tombstone];
    await Promise.all(own.map(({ transcriptId }) => store.archive.removeTranscript(transcriptId)));
    const length = await (tombstone.forked
      ? store.transcripts.copyToArchive(tombstone)
      : store.transcripts.ownLength(tombstone));
    archiveSession(change, tombstone, length);
    change.removeSession(tombstone);
    if (tombstone.remainsOf) await dropCountersIfDeleted(store, change, tombstone.remainsOf);
  }, claim);
}

/** Whether a queue tool has yet to answer an ended run, or its answer has yet to be forwarded. */
async function expectsToolResult({ records }: Store, run: Run): Promise<boolean> {
  const { id, state } = run;
  const toolJobs = openToolJobs(run);
  if (toolJobs.length === 0) return false;
  // In this order, since closing a job is what posts its answer.
  if ((await Promise.all(toolJobs.map((jobId) => records.toolJob(jobId)))).some(Boolean)) return true;
  return isEnded(state) && state.handsOn === true && (await records.inbox(id)).some(({ kind }) => kind === 'tool');
}

/** Drops a run's record. With an archived session's last run, the session's own record moves to the archive too. */
export function forget(store: Store, runId: string, claim: Claim): Promise<void> {
  return store.transact(async (change) => {
    const run = await store.records.run(runId);
    if (!run || !isSettled(run)) return;
    const { sessionKey, createdAt, origin, lineage, ancestors } = run.spec;
    const [session, active, undelivered, expectsTool] = await Promise.all([
      store.records.session(sessionKey),
      store.indexes.activeRuns(sessionKey),
      store.indexes.undeliveredRuns(sessionKey),
      expectsToolResult(store, run),
    ]);
    // Its tools and its descendants still need its mailbox, and a cancel still needs it to find them.
    if (expectsTool || [...active, ...undelivered].some(({ spec }) => spec.lineage.includes(runId)))
      return postpone(change, 'forget', runId, createdAt);
    const movesSession = session?.lastRunId === runId && session.version > 0 && session.archiveAfterMs !== undefined;
    if (movesSession && !(await moveRecord(store, change, session)))
      return postpone(change, 'forget', runId, createdAt);
    // A run that spawned this one is kept until this has ended, and its own removal checks the sessions above it.
    const above = origin === 'spawn' && lineage.length > 0 ? [] : ancestors;
    const mayBeDeleted = session ? above : [sessionKey, ...above];
    await Promise.all(mayBeDeleted.map((key) => dropCountersIfDeleted(store, change, key)));
    forgetRun(change, run);
  }, claim);
}
