// Makes a schedule's ticks. A job or a timer only says "look": the record says what is due, and the commit that admits
// a tick's run also moves the record on. So a tick has one run, however often and by whomever it is looked at.

import type { ServiceContext } from '@brood/service';
import { type Change, needsOfFields, PassOn, type Principal, Refused, type Schedule, type Tick } from '@brood/shared';
import type { Claim } from '@brood/store';
import { creatorOf } from '../commands/acting.ts';
import { deliverRefusal } from '../commands/requesters.ts';
import { spawnFromOutside } from '../commands/spawn.ts';
import { latestTick, nextTick } from './cron.ts';
import { removeSchedule, requestReconcile, saveSchedule } from './revise.ts';

const FULL_RETRY_MS = 1000;

type Decision = Omit<Tick, 'at' | 'missedSince'> & Pick<Schedule, 'lastRun'>;

const skipped = (code: string, error: string): Decision => ({ outcome: 'skipped', code, error });

async function decide(
  context: ServiceContext,
  change: Change,
  schedule: Schedule,
  creator: Principal,
  at: number,
): Promise<Decision> {
  const { id: scheduleId, spawn, overlap, maxDelaySeconds = Number.POSITIVE_INFINITY } = schedule;
  if (change.now - at > maxDelaySeconds * 1000)
    return skipped('too_late', `It could not be made within ${maxDelaySeconds} s.`);
  const earlier = overlap === 'skip' && (await context.store.schedules.unfinishedRun(schedule));
  if (earlier) return skipped('overlap', `The run ${earlier.id} had not ended.`);
  await context.store.needs.require('spawn-admission', needsOfFields(spawn));
  try {
    const body = { ...spawn, startAt: at };
    const { runId, childSessionKey, warning } = await spawnFromOutside(context, change, creator, body, { scheduleId });
    return { outcome: 'started', runId, warning, lastRun: { id: runId, sessionKey: childSessionKey } };
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    const { refusal } = error;
    change.discard();
    deliverRefusal(change, creator, spawn, { ...refusal, correctedCall: undefined, scheduleId, startAt: at });
    return { outcome: 'refused', code: refusal.code, error: refusal.error };
  }
}

async function makeDueTick(context: ServiceContext, change: Change, schedule: Schedule, due: number): Promise<void> {
  const { store } = context;
  const creator = await creatorOf(store, schedule);
  if (!creator) return removeSchedule(change, schedule);
  // As a job on the public queue does, it waits for room and is not refused.
  if (store.fleet.memory.isFull) return requestReconcile(change, schedule, change.now + FULL_RETRY_MS);
  const at = latestTick(schedule, due, change.now);
  const { lastRun = schedule.lastRun, ...decision } = await decide(context, change, schedule, creator, at);
  saveSchedule(change, schedule, {
    nextAt: nextTick(schedule, at),
    lastTick: { at, ...decision, missedSince: at > due ? due : undefined },
    lastRun,
  });
}

/** Makes the tick that is due, if one is. Resolves to the schedule as it was found. */
function tick(context: ServiceContext, id: string, claim?: Claim): Promise<Schedule | undefined> {
  const { store } = context;
  return store.transact(async (change) => {
    const schedule = await store.schedules.find(id);
    if (schedule?.nextAt === undefined) return schedule;
    if (schedule.nextAt <= change.now) await makeDueTick(context, change, schedule, schedule.nextAt);
    // BullMQ goes by this host's clock, which may be ahead of the store's.
    else if (!claim) requestReconcile(change, schedule, schedule.nextAt);
    // The timer that brought this work item may have been an early one, and there must always be another.
    else saveSchedule(change, schedule, {});
    return schedule;
  }, claim);
}

/** Handles a job scheduler's job. */
export async function onTickJob(context: ServiceContext, id: string): Promise<void> {
  const { store, log } = context;
  try {
    // The work item reaches a replica that has what this one lacks.
    const schedule = await tick(context, id).catch((error) =>
      error instanceof PassOn ? undefined : Promise.reject(error),
    );
    // A replica that was taken for dead can have made the scheduler again after its removal.
    if (schedule?.nextAt === undefined)
      await store.transact(async (change) => change.add({ type: 'enqueue', kind: 'schedule', id }));
  } catch (err) {
    log.warn({ err, scheduleId: id }, "a tick failed, and is left to its schedule's timer");
  }
}

/** The `schedule` work item: makes a tick that no job has made, and makes the job scheduler match the record. */
export async function reconcileSchedule(context: ServiceContext, id: string, claim: Claim): Promise<void> {
  const { schedules, fleet } = context.store;
  const schedule = await tick(context, id, claim);
  if (schedule?.nextAt === undefined) await schedules.removeScheduler(id);
  // A full Redis takes no job. The timer brings this work item back.
  else if (!fleet.memory.isFull) await schedules.setScheduler(schedule);
}
