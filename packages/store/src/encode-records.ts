// Saving a record, and keeping the indexes that follow from it.
import {
  ADMIN,
  changedRunFields,
  controllersOf,
  createdWorktree,
  DEFAULT_AGENT_ID,
  type Ended,
  hasReusableKey,
  hasScope,
  isDeliveryStuck,
  isEnded,
  isFinal,
  isPaused,
  type Revision,
  type Run,
  type Session,
  sharedTranscripts,
  treeIdOf,
  waitingForOf,
} from '@brood/shared';
import { indexApprovals } from './approvals.ts';
import type { Commit } from './commit.ts';
import { departureBucket, globalKeys, indexEntry, treeKeys } from './keys.ts';

/** What changes with every turn is stored apart from the rest of a session, which is then seldom written again. */
const WITHOUT_LIVE = {
  version: undefined,
  updatedAt: undefined,
  open: undefined,
  turns: undefined,
  lastRunId: undefined,
} satisfies Partial<Record<keyof Session, undefined>>;

function differsInData(before: Session, after: Session): boolean {
  let name: keyof Session;
  for (name in after) if (after[name] !== before[name] && !(name in WITHOUT_LIVE)) return true;
  return false;
}

function sessionFields(before: Session | undefined, after: Session): string[] {
  const { version, updatedAt, open, turns, lastRunId } = after;
  const fields = ['v', String(version), 'live', JSON.stringify({ updatedAt, open, turns, lastRunId })];
  if (!before || differsInData(before, after)) fields.push('data', JSON.stringify({ ...after, ...WITHOUT_LIVE }));
  return fields;
}

/** Where a run is listed all its life. What most runs share needs no index: filtering `all` soon fills a page. */
function runIndexes(run: Run): string[] {
  const { authority, sessionKey, agentId } = run.spec;
  const indexes = [globalKeys.runs('all'), treeKeys.runsOfSession(sessionKey)];
  if (treeIdOf(run) !== run.id) indexes.push(treeKeys.runsOfTree(treeIdOf(run)));
  if (agentId !== DEFAULT_AGENT_ID) indexes.push(globalKeys.runs(`by:${agentId}`));
  if (!hasScope(authority.principal, 'operator.read')) indexes.push(globalKeys.runs(`of:${authority.principal.id}`));
  return indexes;
}

const isUndelivered = (run: Run): boolean =>
  isFinal(run) && run.delivery.status === 'pending' && run.spec.requester.kind === 'session';

/** The run to which this one has yet to send its result. */
export function pendingResultOf(run: Run): string | undefined {
  const { requester } = run.spec;
  return requester.kind === 'session' && run.delivery.status === 'pending' && !isFinal(run)
    ? requester.runId
    : undefined;
}

/** The index of the runs that are held up as this one is, if it is. */
export function heldUpIndex(run: Run): string | undefined {
  const reason = waitingForOf(run) ?? (isEnded(run.state) && !isFinal(run) && 'saving');
  if (reason) return globalKeys.runs(`for:${reason}`);
  return isDeliveryStuck(run) ? globalKeys.runs('stuck') : undefined;
}

function indexHeldUp(commit: Commit, before: Run | undefined, after: Run | undefined): void {
  const [from, to, run] = [before && heldUpIndex(before), after && heldUpIndex(after), after ?? before];
  if (from === to || !run) return;
  const entry = indexEntry(run.spec.createdAt, run.id);
  if (from) commit.add('ZREM', from, entry);
  if (to) commit.add('ZADD', to, '0', entry);
}

function indexRun(commit: Commit, before: Run | undefined, after: Run): void {
  const { id, spec, state } = after;
  const [outstandingBefore, outstanding] = [before && pendingResultOf(before), pendingResultOf(after)];
  if (outstandingBefore && outstandingBefore !== outstanding)
    commit.add('SREM', treeKeys.pending(outstandingBefore), id);
  if (outstanding && outstandingBefore !== outstanding) commit.add('SADD', treeKeys.pending(outstanding), id);
  const backlog = globalKeys.backlog(spec.authority.principal.id);
  const controllers = controllersOf(after);
  if (!before) {
    const entry = indexEntry(spec.createdAt, id);
    for (const index of runIndexes(after)) commit.add('ZADD', index, '0', entry);
    commit.add('ZADD', globalKeys.runs('unfinished'), '0', entry);
    for (const key of controllers) commit.add('ZADD', treeKeys.active(key), String(spec.createdAt), id);
    commit.add('SADD', backlog, id);
  }
  if (isEnded(state) && !(before && isEnded(before.state))) {
    for (const key of controllers) {
      commit.add('ZREM', treeKeys.active(key), id);
      commit.add('ZADD', treeKeys.ended(key), String(state.endedAt), id);
    }
    commit.add('SREM', backlog, id);
    commit.write('DEL', treeKeys.stash(id), treeKeys.latches(id));
  }
  if (isFinal(after) && !(before && isFinal(before))) {
    const entry = indexEntry(spec.createdAt, id);
    commit.add('ZREM', globalKeys.runs('unfinished'), entry);
    if (state.status !== 'done') commit.add('ZADD', globalKeys.runs(state.status), '0', entry);
  }
  if (isEnded(state) && isUndelivered(after) !== (before !== undefined && isUndelivered(before))) {
    for (const key of controllers) {
      if (isUndelivered(after)) commit.add('ZADD', treeKeys.undelivered(key), String(state.endedAt), id);
      else commit.add('ZREM', treeKeys.undelivered(key), id);
    }
  }
}

export function encodeRun(commit: Commit, { before, after }: Revision<Run>): void {
  const { id } = before;
  const key = treeKeys.run(id);
  const stored = before.version > 0 ? before : undefined;
  if (stored) commit.guard('record', ['is', String(before.version), 'HGET', key, 'v']);
  if (after === before) return;
  indexHeldUp(commit, stored, after);
  if (!after) {
    commit.write('DEL', key, treeKeys.inbox(id), treeKeys.inboxWeight(id), treeKeys.stash(id));
    for (const index of [...runIndexes(before), globalKeys.runs(before.state.status)])
      commit.add('ZREM', index, indexEntry(before.spec.createdAt, id));
    for (const session of controllersOf(before)) {
      commit.add('ZREM', treeKeys.ended(session), id);
      commit.write('noteMoved', treeKeys.session(session), String((before.state as Ended).endedAt));
    }
    commit.write('noteMoved', treeKeys.session(before.spec.sessionKey), '0');
    commit.write('depart');
    return;
  }

  const fields = changedRunFields(stored, after);
  if (!stored) fields.push('session', after.spec.sessionKey);
  const becameFinal = isFinal(after) && !(stored && isFinal(stored));
  if (becameFinal) fields.push('final', '1');
  commit.add('HSET', key, ...fields);
  indexRun(commit, stored, after);
  indexApprovals(commit, stored, after);
  if (becameFinal) commit.write('settle', id, false);
  else if (isPaused(after) && !isPaused(before)) commit.write('settle', id, true);
}

function sessionIndexes({ kind, agentId, principalId, remainsOf, worktree }: Session): string[] {
  if (remainsOf) return [];
  const names = kind === 'hidden' ? ['all'] : ['all', 'listed'];
  // The admin reads the common indexes.
  if (principalId !== ADMIN.id)
    names.push(`of:${principalId}`, ...(kind === 'hidden' ? [] : [`listed:${principalId}`]));
  if (agentId !== DEFAULT_AGENT_ID) names.push(`by:${agentId}`);
  if (worktree) names.push('worktrees');
  return names.map(globalKeys.sessions);
}

/** Pairs of an index by last use and the session's entry in it. */
export function useEntries({ kind, remainsOf, principalId, updatedAt, key }: Session): [string, string][] {
  if (remainsOf || kind === 'hidden') return [];
  const names = principalId === ADMIN.id ? ['used'] : ['used', `used:${principalId}`];
  return names.map((name) => [globalKeys.sessions(name), indexEntry(updatedAt, key)]);
}

function indexUse(commit: Commit, before: Session | undefined, after: Session | undefined): void {
  if (before?.updatedAt === after?.updatedAt) return;
  for (const [index, entry] of before ? useEntries(before) : []) commit.add('ZREM', index, entry);
  for (const [index, entry] of after ? useEntries(after) : []) commit.add('ZADD', index, '0', entry);
}

const checkoutPath = (session: Session | undefined): string | undefined => createdWorktree(session)?.checkout.path;

const machineId = (session: Session | undefined): string | undefined =>
  session?.placement && 'id' in session.placement.machine ? session.placement.machine.id : undefined;

export function encodeSession(commit: Commit, { before, after }: Revision<Session>): void {
  const key = treeKeys.session(before.key);
  const stored = before.version > 0 ? before : undefined;
  commit.guard('record', ['is', stored ? String(before.version) : '', 'HGET', key, 'v']);
  if (after === before) return;
  indexUse(commit, stored, after);
  const entry = indexEntry(before.createdAt, before.key);
  const thread = before.kind === 'root' ? undefined : before.conversation?.thread;
  const [pathBefore, path] = [checkoutPath(stored), checkoutPath(after)];
  if (pathBefore && !path) commit.write('HDEL', globalKeys.worktrees, pathBefore);
  const [machineBefore, machine] = [machineId(stored), machineId(after)];
  if (machineBefore && machineBefore !== machine) commit.write('SREM', globalKeys.machines, machineBefore);
  if (machine && machineBefore !== machine) commit.write('SADD', globalKeys.machines, machine);
  if (!before.remainsOf && !(stored && after))
    for (const id of sharedTranscripts(after ?? before)) commit.sum(globalKeys.sharers, id, after ? 1 : -1);
  if (!after) {
    // Mail that is on its way is still passed on; an empty mailbox needs no wake threshold.
    commit.write('DEL', key);
    commit.write('HDEL', treeKeys.inboxWeight(before.key), 'alarm');
    for (const index of sessionIndexes(before)) commit.add('ZREM', index, entry);
    // A thread that is kept leads to its session in the history database too, until what is left of that is purged.
    if (thread && (!before.keepsThread || before.remainsOf)) commit.write('HDEL', globalKeys.threads, thread);
    if (before.remainsOf) commit.sum(globalKeys.deleting, before.remainsOf, -1);
    commit.write('depart', hasReusableKey(before) && departureBucket(before.key));
    return;
  }

  commit.write('HSET', key, ...sessionFields(stored, after));
  if (!stored) {
    for (const index of sessionIndexes(after)) commit.add('ZADD', index, '0', entry);
    if (after.remainsOf) commit.sum(globalKeys.deleting, after.remainsOf, 1);
    else if (thread) commit.write('HSET', globalKeys.threads, thread, after.key);
    // An earlier session of this key may have left runs in the database.
    if (hasReusableKey(after)) commit.write('noteMoved', key, '0');
  }
  if (path && !pathBefore) commit.write('HSET', globalKeys.worktrees, path, after.key);
  if (after.group !== undefined && after.group !== stored?.group)
    commit.write('SADD', globalKeys.groups, after.group.toWellFormed());
}
