// Erasing one run or one session. Each commit also records what is left to do, so that a crash loses none of it.
import { runView } from '../api/views.ts';
import { type ErasedRun, type Erasure, type ErasureMark, erasureMarks, FOR_ALL_TIME } from '../records/erasure.ts';
import { firstAttemptId, outsideRequesterOf, type Run } from '../records/run.ts';
import type { Ended } from '../records/run-state.ts';
import { hasReusableKey, type Session } from '../records/session.ts';
import type { Entry } from '../records/transcript.ts';
import type { Change } from './change.ts';
import { cancelled, endRun } from './end-run.ts';
import { ATTACHMENTS_FILE } from './files.ts';
import { deleteSession } from './session-cleanup.ts';
import { openToolJobs } from './tool-calls.ts';

const ERASED_TEXT = 'It was erased.';
export const ERASED_OUTCOME = cancelled('erased', ERASED_TEXT);

/** Keeps its position, so that ranges of the transcript stay valid. Neither people nor models are shown it. */
export const blankEntry = ({ runId, at }: Entry): Entry => ({ role: 'user', kind: 'runtime', text: '', runId, at });

export function deliveryQueueMarks(run: Run): ErasureMark[] {
  const { deliverTo } = outsideRequesterOf(run) ?? {};
  return deliverTo && 'queue' in deliverTo ? [[erasureMarks.queue(deliverTo.queue), 0]] : [];
}

/** Names the fields that stay, so that one which is added later is erased too. */
function withoutText({ spec, state, progress }: Run): Pick<Run, 'spec' | 'state' | 'progress'> {
  const { sessionKey, incarnation, agentId, ancestors, lineage, kind, origin, createdAt, order, accounts } = spec;
  const { id, scopes } = spec.authority.principal;
  const { status, endedAt, saving, checkoutPath } = state as Ended;
  const outcome = status === 'done' ? { status } : { status, code: 'erased' as const, error: ERASED_TEXT };
  const { usage, model, startedAt, undispatched, calls = {} } = progress;
  // The mover waits for these to be withdrawn.
  const jobs = Object.entries(calls).filter(([, call]) => 'for' in call && call.for === 'job');
  return {
    spec: {
      ...{ sessionKey, incarnation, agentId, ancestors, lineage, kind, origin, createdAt, order, accounts },
      task: '',
      requester: spec.requester.kind === 'session' ? spec.requester : { kind: 'outside' },
      private: spec.private,
      authority: { principal: { id, scopes } },
      timeoutSeconds: 0,
    },
    state: { ...outcome, endedAt, saving, checkoutPath },
    progress: {
      ...{ usage, model, startedAt, undispatched, calls: Object.fromEntries(jobs) },
      answer: status === 'done' ? ERASED_TEXT : undefined,
      deleted: true,
    },
  };
}

/**
 * Cancels a run, empties its record and has the mover delete it. Nobody is left waiting for its result: a session that
 * `isAwaiting` it gets the empty record, and a queue or webhook gets a notice.
 */
export function eraseRecord(
  change: Change,
  erasure: Erasure,
  session: Session | undefined,
  run: Run,
  isAwaiting: boolean,
): void {
  if (session) endRun(change, session, run, ERASED_OUTCOME, { unannounced: !isAwaiting });
  // A run that ended earlier may still have a detached call with a worker.
  for (const id of openToolJobs(run)) change.add({ type: 'enqueue', kind: 'toolJob', id });
  const ended = change.run(run);
  const delivery = { status: isAwaiting && ended.delivery.status === 'pending' ? 'pending' : 'not_required' } as const;
  const emptied = change.saveRun(run, { ...withoutText(ended), delivery });
  const { deliverTo } = outsideRequesterOf(run) ?? {};
  if (deliverTo && run.delivery.status === 'pending') {
    const view = runView({ ...emptied, state: { ...ERASED_OUTCOME, endedAt: change.now } });
    const body = { ...view, result: undefined, deliveryStatus: 'delivered', erased: true };
    change.add({ type: 'send', outbound: { id: change.newId(), to: deliverTo, type: 'completed', attempts: 0, body } });
  }
  const names = [run.id, erasureMarks.events(run.spec.ancestors[0] ?? run.spec.sessionKey)];
  const marks = [...names.map((name): ErasureMark => [name, FOR_ALL_TIME]), ...deliveryQueueMarks(run)];
  change.add({ type: 'noteErased', erasureId: erasure.id, marks, runId: run.id });
}

/** Has a run's retries, descendants, entries and files erased, and leaves the rest of its session. */
export function eraseFromSession(change: Change, erasure: Erasure, erased: Run): void {
  const { id, spec } = erased;
  const files = [...(spec.media ?? []).map((media) => media.id), ...(spec.hasAttachments ? [ATTACHMENTS_FILE] : [])];
  const run: ErasedRun = { runId: id, firstAttemptId: firstAttemptId(erased), files };
  change.add({ type: 'noteErased', erasureId: erasure.id, task: { sessionKey: spec.sessionKey, run } });
}

/** Deletes a session, and has its runs and all below it erased. Those may outlive a session that has expired. */
export function eraseSession(
  change: Change,
  erasure: Erasure,
  key: string,
  session: Session | undefined,
  open: Run[],
): void {
  const upTo = session && hasReusableKey(session) ? Math.max(change.now, session.updatedAt) : FOR_ALL_TIME;
  const marks: ErasureMark[] = [
    [key, upTo],
    [erasureMarks.events(session?.ancestors[0] ?? key), upTo],
  ];
  if (session?.group !== undefined) marks.push([erasureMarks.group(session.group.toWellFormed()), upTo]);
  const tombstone = session && deleteSession(change, session, open);
  if (tombstone) change.saveSession(tombstone, { erasureId: erasure.id });
  const task = { sessionKey: key, createdAt: session?.createdAt };
  change.add({ type: 'noteErased', erasureId: erasure.id, marks, task, tombstoneKey: tombstone?.key });
}
