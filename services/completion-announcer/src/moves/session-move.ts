// Decides what of one session leaves Redis: its settled runs, its entries and files, and last its own record.
import { rm } from 'node:fs/promises';
import { attachmentsFolder } from '@brood/service';
import {
  ATTACHMENTS_FILE,
  archiveTimeOf,
  type Change,
  DIFF_FILE,
  dropMovedRun,
  type HistoryBatch,
  hasCheckout,
  isSettled,
  MOVE_DELAY_MS,
  type MovedRun,
  openToolJobs,
  ownGroupCounter,
  pastLength,
  type Run,
  type Session,
  sharedTranscripts,
} from '@brood/shared';
import type { SessionInRedis } from '@brood/store';
import { type Plan, retryAtOnce } from './plan.ts';

const MAX_POSTPONE_MS = 30_000;
/** How long attachments stay staged in an idle session, at most. A turn that starts as they are removed could miss them. */
const STAGED_MS = 3600_000;

/** Looks again soon at first, and less often the longer the wait has been. */
function postpone(change: Change, sessionKey: string, since: number): void {
  const delayMs = Math.min(Math.max((change.now - since) / 4, MOVE_DELAY_MS), MAX_POSTPONE_MS);
  change.add({ type: 'queueMove', sessionKey, at: change.now + delayMs });
}

/** Whether live work still needs a settled run. */
async function isNeeded({ context: { store }, isUnfinished }: Plan, change: Change, run: Run): Promise<boolean> {
  // A run lists and reads those below it as it works, and must not have to wait for the database to do so.
  if (!run.progress.deleted && (await Promise.all(run.spec.lineage.map(isUnfinished))).includes(true)) return true;
  if (run.state.status === 'done') return false;
  // Mail for a run that was stopped is passed on from its inbox. Jobs come first, since closing one posts its answer.
  if ((await Promise.all(openToolJobs(run).map((id) => store.records.toolJob(id)))).some(Boolean)) return true;
  const { inbox, pending } = await store.records.mailbox(run.id);
  if (inbox.length > 0 || pending > 0) return true;
  change.add({ type: 'expectMail', mailbox: run.id, count: 0 });
  return false;
}

/** Resolves to the runs that leave. */
async function planRuns(plan: Plan, change: Change, key: string, { session, ended }: SessionInRedis): Promise<Run[]> {
  const planRun = async (summary: MovedRun): Promise<Run | 'needed' | 'later'> => {
    if (await isNeeded(plan, change, summary.run)) return 'needed';
    const moved = await plan.context.store.moves.wholeRun(summary);
    if (!moved) return 'later';
    if (moved.run.progress.deleted) plan.batch.deletedRuns.push(moved.run.id);
    else plan.batch.runs.push({ ...moved, model: moved.run.spec.settings?.model ?? session?.settings.model });
    dropMovedRun(change, moved.run);
    return moved.run;
  };
  const settled = ended.filter(({ run }) => isSettled(run));
  const outcomes = await Promise.all(settled.map(planRun));
  const needed = settled[outcomes.lastIndexOf('needed')];
  if (outcomes.includes('later')) retryAtOnce(plan, change, { sessionKey: key });
  else if (needed) postpone(change, key, needed.run.spec.createdAt);
  return outcomes.filter((outcome) => typeof outcome === 'object');
}

/** Moves a session's files, and its entries before position `to` of its own transcript. */
async function planContents(plan: Plan, change: Change, session: Session, to: number) {
  const { transcriptId, principalId, key } = session;
  const {
    from,
    lines,
    length,
    files,
    filesVersion: version,
    hasAllFiles,
  } = await plan.context.store.moves.contents(transcriptId, to);
  if (lines.length > 0) {
    plan.batch.entries.push({ transcriptId, principalId, from, lines });
    change.add({ type: 'dropEntries', transcriptId, count: lines.length });
  }
  for (const [name, data] of files) plan.batch.files.push({ transcriptId, principalId, name, data });
  // Also with no files, since one that is stored meanwhile must keep the session from leaving.
  change.add({ type: 'dropFiles', transcriptId, version, only: hasAllFiles ? undefined : files.map(([name]) => name) });
  const isWhole = hasAllFiles && from + lines.length >= Math.min(to, length);
  if (!isWhole) retryAtOnce(plan, change, { sessionKey: key });
  return { length, isWhole };
}

async function unstageAttachments({ context }: Plan, { attachmentsId }: Session): Promise<void> {
  if (attachmentsId) await rm(attachmentsFolder(context.dataDir, attachmentsId), { recursive: true, force: true });
}

/** A checkout or a machine is live work, which the services that own it look after. */
const holdsResources = (session: Session): boolean =>
  hasCheckout(session) || (session.placement !== undefined && session.placement.machine.status !== 'absent');

export async function planSession(plan: Plan, change: Change, key: string, found: SessionInRedis): Promise<void> {
  const { session, ended, counters, hasWorkBelow, isMasked } = found;
  if (!session) {
    await planRuns(plan, change, key, found);
    // A deleted session's counters are kept while its children run, since each decrements them as it ends.
    if (Object.keys(counters).length === 0) return;
    if (hasWorkBelow) return postpone(change, key, change.now - MAX_POSTPONE_MS);
    change.add({ type: 'expectNoSession', sessionKey: key });
    change.add({ type: 'expectIdle', sessionKey: key, counters });
    return change.add({ type: 'dropCounters', sessionKey: key });
  }

  const isBusy = session.open.length > 0;
  const to = isBusy ? session.contextFrom - pastLength(session) : Number.POSITIVE_INFINITY;
  const [leaving, contents] = await Promise.all([
    planRuns(plan, change, key, found),
    planContents(plan, change, session, to),
  ]);
  // The commit that settles a run asks for another look.
  if (isBusy || !ended.every(({ run }) => isSettled(run))) return;
  if (hasWorkBelow || isMasked) return postpone(change, key, session.updatedAt);

  change.add({ type: 'expectIdle', sessionKey: key, counters });
  const archivedAt = session.archivedAt ?? archiveTimeOf(change, session);
  const unstageAt = session.attachmentsId ? Math.min(archivedAt ?? Infinity, session.updatedAt + STAGED_MS) : 0;
  if (unstageAt > change.now) change.add({ type: 'queueMove', sessionKey: key, at: unstageAt });
  else await unstageAttachments(plan, session);

  if (leaving.length < ended.length || !contents.isWhole || holdsResources(session) || unstageAt > change.now) {
    if (archivedAt === session.archivedAt) return;
    change.saveSession(session, { archivedAt });
    if (hasCheckout(session)) change.add({ type: 'enqueue', kind: 'worktree', id: key });
    return;
  }
  const dropped = new Set(leaving.map(ownGroupCounter));
  const kept = Object.fromEntries(Object.entries(counters).filter(([name]) => !dropped.has(name)));
  plan.batch.sessions.push({ session: { ...session, archivedAt }, length: contents.length, counters: kept });
  change.removeSession(session);
  change.add({ type: 'dropTranscript', transcriptId: session.transcriptId });
  change.add({ type: 'dropCounters', sessionKey: key });
}

/** What a session wrote after its last fork began. `own` are its transcripts, oldest first. */
function unsharedEnds(own: string[], { sharedUpTo }: Session): HistoryBatch['deletedEntries'] {
  const place = sharedUpTo ? own.indexOf(sharedUpTo.transcriptId) : -1;
  if (!sharedUpTo || place < 0) return [];
  return own.slice(place).map((transcriptId, later) => ({ transcriptId, from: later ? 0 : sharedUpTo.to }));
}

/** Removes what a deleted session has left, here and in the database. History that forks share goes with the last of them. */
export async function planPurge(plan: Plan, change: Change, tombstone: Session): Promise<void> {
  const { key, remainsOf = key, transcriptId, past, inheritedSegments = 0 } = tombstone;
  const { batch } = plan;
  if (tombstone.worktree) return postpone(change, key, tombstone.updatedAt);
  await unstageAttachments(plan, tombstone);
  batch.deletedSessions.push(remainsOf);
  const own = [...past.slice(inheritedSegments), tombstone].map((part) => part.transcriptId);
  if (tombstone.forked) {
    batch.deletedFiles.push(...[ATTACHMENTS_FILE, DIFF_FILE].map((name) => ({ transcriptId, name })));
    if (!(await planContents(plan, change, tombstone, Number.POSITIVE_INFINITY)).isWhole) return;
    batch.deletedEntries.push(...unsharedEnds(own, tombstone));
  }
  (tombstone.forked ? batch.orphanedTranscripts : batch.deletedTranscripts).push(...own);
  for (const id of [...sharedTranscripts(tombstone), ...(tombstone.forked ? own : [])])
    if (!(await plan.context.store.moves.isShared(id))) batch.releasedTranscripts.push(id);
  change.removeSession(tombstone);
  change.add({ type: 'dropTranscript', transcriptId });
}
