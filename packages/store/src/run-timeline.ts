// What a run's record does not say, but an operator asks: when it waited, and which delivery of it is stuck.
// These are further fields of the run's hash, written by the command that saves it.
import { type Change, isEnded, type Phase, type Run } from '@brood/shared';
import type { Commit } from './commit.ts';
import type { History } from './history.ts';
import { treeKeys } from './keys.ts';
import type { Read } from './reader.ts';

const PHASE = 'phase:';

export function encodeTimeline(commit: Commit, change: Change): void {
  for (const { before, after } of change.runs.values()) {
    // The record has the times of its first start and of its end.
    if (!after || before.progress.startedAt === undefined || isEnded(after.state)) continue;
    if (after.state.status === before.state.status) continue;
    commit.add('HSET', treeKeys.run(after.id), PHASE + after.version, `${after.state.status} ${change.now}`);
  }
  for (const effect of change.effects) {
    if (effect.type !== 'send' || (effect.outbound.attempts === 0 && !effect.parked)) continue;
    const { id, runId = '' } = effect.outbound;
    if (change.runs.get(runId)?.after) commit.add('HSET', treeKeys.run(runId), 'stuck', id);
  }
}

/** Each status that a run has had, short of its outcome, with when it began. */
export async function readPhases(read: Read, history: History, run: Run): Promise<Phase[]> {
  const {
    id,
    spec,
    progress: { startedAt },
  } = run;
  const { createdAt, startAt = 0 } = spec;
  const early: Phase[] = [{ status: startAt > createdAt ? 'waiting' : 'queued', at: createdAt }];
  if (startAt > createdAt && startedAt !== undefined) early.push({ status: 'queued', at: startAt });
  if (startedAt === undefined) return early;
  const words =
    (await read<string[] | null>('timeline', id)) ?? (await history.read((reader) => reader.timeline(id))) ?? [];
  const later: [number, Phase][] = [];
  for (let place = 0; place < words.length; place += 2) {
    const [status, at] = words[place + 1]?.split(' ') ?? [];
    later.push([Number(words[place]?.slice(PHASE.length)), { status: status as Phase['status'], at: Number(at) }]);
  }
  return [...early, { status: 'running', at: startedAt }, ...later.sort(([a], [b]) => a - b).map(([, phase]) => phase)];
}
