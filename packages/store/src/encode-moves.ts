// The effects by which work leaves Redis and comes back.
import { type Change, MOVE_DELAY_MS, type MoveEffect, movingAnswers, namesTaken, sessionsToMove } from '@brood/shared';
import type { Commit } from './commit.ts';
import { encodeRun, encodeSession } from './encode-records.ts';
import { departureBucket, FILES_VERSION, globalKeys, moveOfAnswer, treeKeys } from './keys.ts';
import { mergeRemovals } from './merge-removals.ts';

/** Queues what a change leaves ready to move, and guards the names that it takes as new. */
export function encodeMoves(commit: Commit, change: Change): void {
  const members = [...sessionsToMove(change)];
  for (const key of movingAnswers(change)) members.push(moveOfAnswer(key));
  if (members.length > 0) commit.write('queueMoves', change.now + MOVE_DELAY_MS, members);
  // Redis cannot show that a name has been taken since the change began, if its record has also left since.
  for (const name of namesTaken(change))
    commit.guard('record', ['max', change.departuresSeen, 'HGET', globalKeys.departures, departureBucket(name)]);
  // Only the mover removes runs.
  if (change.runs.values().some(({ after }) => !after)) mergeRemovals(commit);
}

export function encodeMove(commit: Commit, effect: MoveEffect): void {
  switch (effect.type) {
    case 'queueMove': {
      const member = 'sessionKey' in effect ? effect.sessionKey : moveOfAnswer(effect.answerKey);
      commit.write('queueMoves', Math.ceil(effect.at), [member]);
      break;
    }
    case 'expectIdle': {
      const { sessionKey: key, counters } = effect;
      const counts = Object.entries(counters);
      commit.guard('record', ['is', '0', 'EXISTS', treeKeys.active(key), treeKeys.undelivered(key)]);
      if (counts.length === 0) commit.guard('record', ['is', '0', 'EXISTS', treeKeys.counters(key)]);
      else commit.guard('record', ['is', String(counts.length), 'HLEN', treeKeys.counters(key)]);
      for (const [name, count] of counts)
        commit.guard('record', ['is', String(count), 'HGET', treeKeys.counters(key), name]);
      break;
    }
    case 'dropEntries':
      commit.write('LTRIM', treeKeys.transcript(effect.transcriptId), effect.count, -1);
      commit.write('INCRBY', treeKeys.transcriptOffset(effect.transcriptId), effect.count);
      break;
    case 'dropFiles': {
      const key = treeKeys.files(effect.transcriptId);
      commit.guard(
        'record',
        effect.version ? ['is', effect.version, 'HGET', key, FILES_VERSION] : ['is', '0', 'EXISTS', key],
      );
      if (effect.only) for (const name of effect.only) commit.add('HDEL', key, name);
      else if (effect.version) commit.write('UNLINK', key);
      break;
    }
    case 'dropTranscript': {
      const id = effect.transcriptId;
      commit.write('UNLINK', treeKeys.transcript(id), treeKeys.transcriptOffset(id), treeKeys.files(id));
      break;
    }
    case 'dropAnswer':
      commit.guard('record', ['is', String(effect.expiresAt), 'PEXPIRETIME', globalKeys.answer(effect.key)]);
      commit.write('DEL', globalKeys.answer(effect.key));
      commit.write('depart', departureBucket(effect.key));
      break;
    case 'expectDepartures':
      commit.guard('record', ['max', effect.count, 'HGET', globalKeys.departures, 'count']);
      break;
    case 'restoreRun': {
      const { run, timeline, ledgers } = effect;
      commit.guard('record', ['is', '0', 'EXISTS', treeKeys.run(run.id)]);
      encodeRun(commit, { before: { ...run, version: 0 }, after: run });
      if (timeline.length > 0) commit.write('HSET', treeKeys.run(run.id), ...timeline);
      // As when it ended: mail that comes for it is passed on.
      if (run.state.status !== 'done') commit.write('setWakeThreshold', run.id, 1);
      for (const { id } of run.spec.accounts) {
        const sums = Object.entries(ledgers[id] ?? {}).filter(([name, sum]) => name !== 'runs' && sum !== 0);
        commit.write('restoreAccount', treeKeys.account(id), sums.flat().map(String));
      }
      break;
    }
    case 'restoreSession': {
      const { session, length, counters, movedUpTo } = effect;
      commit.guard('record', ['is', '0', 'HEXISTS', globalKeys.deleting, session.key]);
      encodeSession(commit, { before: { ...session, version: 0 }, after: session });
      commit.write('noteMoved', treeKeys.session(session.key), String(movedUpTo));
      if (length > 0) commit.write('SET', treeKeys.transcriptOffset(session.transcriptId), String(length));
      for (const [name, count] of Object.entries(counters)) commit.sum(treeKeys.counters(session.key), name, count);
      break;
    }
    default:
      effect satisfies never;
  }
}
