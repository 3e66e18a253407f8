// Creates, changes and deletes schedules.

import { createHash } from 'node:crypto';
import type { ServiceContext } from '@brood/service';
import {
  type Change,
  createScheduleSchema,
  forbidden,
  invalid,
  KEY_REUSED,
  type Principal,
  parseOrRefuse,
  Refused,
  refuse,
  requireScope,
  type Schedule,
  type ScheduleView,
  scheduleView,
  updateScheduleSchema,
  withoutNulls,
} from '@brood/shared';
import type { Store } from '@brood/store';
import { creatorOf } from '../commands/acting.ts';
import { controlledOrRefuse } from '../commands/actors.ts';
import { checkOutsideSpawn } from '../commands/spawn.ts';
import { checkTiming, nextTick } from './cron.ts';
import { removeSchedule, requestReconcile, saveSchedule } from './revise.ts';

/** A UUID of version 8, which is for those that an application derives. */
const uuidOf = (key: string): string =>
  createHash('sha256')
    .update(key)
    .digest('hex')
    .replace(/^(.{8})(.{4})(.{3})(.{3})(.{12}).*/, '$1-$2-8$3-8$4-$5');

const tidyCron = (cron: string): string => cron.trim().replace(/\s+/g, ' ');

/** The spawn as it is stored, if its creator could make it now. */
async function checkedSpawn(context: ServiceContext, creator: Principal, given: object): Promise<Schedule['spawn']> {
  const { principal = creator.id, ...spawn } = withoutNulls(given) as Schedule['spawn'];
  if (principal !== creator.id)
    refuse(invalid('invalid_request', `spawn.principal: must be the schedule's own, ${creator.id}.`));
  if ('startAt' in spawn) refuse(invalid('invalid_request', 'spawn.startAt: not accepted. Each tick is the start.'));
  try {
    await checkOutsideSpawn(context, creator, spawn);
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    refuse({ ...error.refusal, error: `spawn: ${error.refusal.error}`, correctedCall: undefined });
  }
  return spawn;
}

export async function createSchedule(
  context: ServiceContext,
  change: Change,
  principal: Principal,
  body: unknown,
  keyed?: { key: string; fingerprint?: string },
): Promise<ScheduleView> {
  requireScope(principal, 'operator.sessions.write');
  // Its answer expires, and a service that makes its schedule at every start must not get a second one after that.
  const id = keyed ? uuidOf(keyed.key) : change.newId();
  const earlier = keyed && (await context.store.schedules.find(id));
  if (earlier)
    return earlier.fingerprint === keyed.fingerprint ? context.store.schedules.view(earlier) : refuse(KEY_REUSED);
  const { paused, ...asked } = parseOrRefuse(createScheduleSchema, body);
  const { maxPerPrincipal: max, minIntervalSeconds } = change.config.schedules;
  const timing = { cron: tidyCron(asked.cron), timeZone: asked.timeZone ?? 'UTC' };
  checkTiming(timing, change.now, minIntervalSeconds);
  const spawn = await checkedSpawn(context, principal, asked.spawn);
  if ((await context.store.schedules.countOf(principal.id)) >= max)
    refuse(forbidden('max_schedules', `This principal has ${max} schedules, the limit of schedules.maxPerPrincipal.`));
  const draft: Schedule = {
    id,
    fingerprint: keyed?.fingerprint,
    version: 0,
    principalId: principal.id,
    via: principal.via,
    ...timing,
    spawn,
    overlap: asked.overlap ?? 'skip',
    maxDelaySeconds: asked.maxDelaySeconds,
    createdAt: change.now,
    nextAt: paused ? undefined : nextTick(timing, change.now),
  };
  const schedule = saveSchedule(change, draft, {}, max);
  requestReconcile(change, schedule);
  return scheduleView(schedule);
}

const controlledSchedule = async ({ schedules }: Store, principal: Principal, id: string): Promise<Schedule> =>
  controlledOrRefuse(principal, await schedules.find(id), 'The schedule');

export async function updateSchedule(
  context: ServiceContext,
  change: Change,
  principal: Principal,
  id: string,
  body: unknown,
): Promise<ScheduleView> {
  const { store } = context;
  const before = await controlledSchedule(store, principal, id);
  const asked = parseOrRefuse(updateScheduleSchema, body);
  const { paused = before.nextAt === undefined, overlap = before.overlap } = asked;
  const { cron = before.cron, timeZone = before.timeZone, maxDelaySeconds = before.maxDelaySeconds } = asked;
  const timing = { cron: tidyCron(cron), timeZone };
  const isRetimed = timing.cron !== before.cron || timeZone !== before.timeZone;
  if (isRetimed) checkTiming(timing, change.now, change.config.schedules.minIntervalSeconds);
  // A guest that writes a spawn of its own loses the destinations of whoever made the schedule for it.
  const via = asked.spawn && principal.id === before.principalId ? principal.via : before.via;
  const creator =
    (await creatorOf(store, { ...before, via })) ??
    refuse(forbidden('revoked', `It belongs to ${before.principalId}, whose access has been revoked.`));
  // A tick that is due stays due, and one that was made is not made again by a replica whose clock is behind.
  const kept = isRetimed ? undefined : before.nextAt;
  const schedule = saveSchedule(change, before, {
    ...timing,
    via,
    spawn: asked.spawn ? await checkedSpawn(context, creator, asked.spawn) : before.spawn,
    overlap,
    maxDelaySeconds: maxDelaySeconds ?? undefined,
    nextAt: paused ? undefined : (kept ?? nextTick(timing, Math.max(change.now, before.lastTick?.at ?? 0))),
  });
  requestReconcile(change, schedule);
  return store.schedules.view(schedule);
}

/** Its runs go on. */
export async function deleteSchedule(store: Store, change: Change, principal: Principal, id: string): Promise<object> {
  removeSchedule(change, await controlledSchedule(store, principal, id));
  return { scheduleId: id, deleted: true };
}

export async function deleteSchedulesOf(store: Store, principalId: string): Promise<void> {
  const remove = (id: string) =>
    store.transact(async (change) => {
      const schedule = await store.schedules.find(id);
      if (schedule) removeSchedule(change, schedule);
    });
  await Promise.all((await store.schedules.idsOf(principalId)).map(remove));
}
