import type { Brood, ScheduleUpdate, ScheduleView } from '@brood/client';
import { type ClientFlags, connect } from '../connect.ts';
import { messageFrom } from '../read-input.ts';
import { type SpawnFlags, spawnFields } from '../spawn-flags.ts';
import { localTime, paint, shortId } from '../terminal/format.ts';
import { printTable } from '../terminal/table.ts';
import { oneLine, printJson } from '../terminal/text.ts';

/** As for a run's id. */
const MIN_PREFIX_CHARS = 4;
const FULL_ID_CHARS = 36;

interface TimingFlags extends ClientFlags, Pick<ScheduleUpdate, 'cron' | 'timeZone' | 'overlap'> {
  maxDelay?: number;
}

/** As the schedule's own clocks show it, which is how its cron expression is read. */
const timeIn = ({ timeZone }: ScheduleView, at: number): string => localTime(at, timeZone);

const nextOf = (schedule: ScheduleView): string =>
  schedule.nextTickAt === undefined ? 'paused' : timeIn(schedule, schedule.nextTickAt);

function outcomeOf({ lastTick, lastRun }: ScheduleView): string {
  if (!lastTick) return '-';
  return lastTick.code ? `${lastTick.outcome}: ${lastTick.code}` : (lastRun?.status ?? lastTick.outcome);
}

const titleOf = ({ spawn }: ScheduleView): string => oneLine(String(spawn.label ?? spawn.task).replace(/\n.*/s, ''));

const describeNext = (schedule: ScheduleView): string =>
  schedule.paused ? 'It is paused.' : `Its next tick is at ${nextOf(schedule)} (${schedule.timeZone}).`;

async function idOf(brood: Brood, target: string): Promise<string> {
  const prefix = target.toLowerCase();
  if (prefix.length === FULL_ID_CHARS) return prefix;
  if (prefix.length < MIN_PREFIX_CHARS) throw new Error(`give at least ${MIN_PREFIX_CHARS} characters of the id`);
  const [found, other] = (await brood.schedules.list()).filter(({ scheduleId }) => scheduleId.startsWith(prefix));
  if (!found) throw new Error(`no schedule's id starts with "${target}": see \`brood schedule ls\``);
  if (other) throw new Error(`several schedules' ids start with "${target}": give more of it`);
  return found.scheduleId;
}

export async function add(cron: string, task: string, flags: TimingFlags & SpawnFlags & { key?: string }) {
  const { timeZone = Intl.DateTimeFormat().resolvedOptions().timeZone, overlap, maxDelay, key } = flags;
  const spawn = { ...(await spawnFields(flags)), task: await messageFrom(task) };
  const request = { cron, timeZone, spawn, overlap, maxDelaySeconds: maxDelay, idempotencyKey: key };
  const schedule = await (await connect(flags)).schedules.create(request);
  if (flags.json) return printJson(schedule);
  console.error(describeNext(schedule));
  console.log(schedule.scheduleId);
}

export async function list(flags: ClientFlags): Promise<void> {
  const schedules = await (await connect(flags)).schedules.list();
  if (flags.json) return printJson(schedules);
  if (schedules.length === 0) return console.error('No schedules yet. `brood schedule add CRON TASK` makes one.');
  const rows = schedules.map((one) => [
    process.stdout.isTTY ? shortId(one.scheduleId) : one.scheduleId,
    one.cron,
    one.timeZone,
    nextOf(one),
    outcomeOf(one),
    titleOf(one),
  ]);
  printTable(['SCHEDULE', 'CRON', 'ZONE', 'NEXT', 'LAST', 'TASK'], rows);
}

export async function show(target: string, flags: ClientFlags): Promise<void> {
  const brood = await connect(flags);
  const schedule = await brood.schedules.get(await idOf(brood, target));
  if (flags.json) return printJson(schedule);
  const { lastTick, lastRun, maxDelaySeconds } = schedule;
  const facts = {
    Schedule: schedule.scheduleId,
    Creator: schedule.principal,
    Cron: `${schedule.cron} (${schedule.timeZone})`,
    Overlap: schedule.overlap,
    'Max delay': maxDelaySeconds && `${maxDelaySeconds} s`,
    Next: nextOf(schedule),
    'Last tick':
      lastTick && `${timeIn(schedule, lastTick.at)}, ${lastTick.outcome}. ${lastTick.error ?? lastTick.warning ?? ''}`,
    Missed: lastTick?.missedSince && `the ticks before that one, since ${timeIn(schedule, lastTick.missedSince)}`,
    'Last run': lastRun && `${lastRun.runId}, ${lastRun.status}. ${lastRun.error ?? ''}`,
  };
  console.log(`${paint('bold', titleOf(schedule))}\n`);
  for (const [name, value] of Object.entries(facts))
    if (value) console.log(`${paint('dim', name.padEnd(9))} ${oneLine(value)}`);
}

export async function update(target: string, flags: TimingFlags & { task?: string }, paused?: boolean): Promise<void> {
  const brood = await connect(flags);
  const id = await idOf(brood, target);
  const { cron, timeZone, overlap, maxDelay, task } = flags;
  const spawn =
    task === undefined ? undefined : { ...(await brood.schedules.get(id)).spawn, task: await messageFrom(task) };
  const maxDelaySeconds = maxDelay === 0 ? null : maxDelay;
  const schedule = await brood.schedules.update(id, { cron, timeZone, overlap, maxDelaySeconds, spawn, paused });
  if (flags.json) return printJson(schedule);
  console.log(describeNext(schedule));
}

export async function remove(target: string, flags: ClientFlags): Promise<void> {
  const brood = await connect(flags);
  const scheduleId = await idOf(brood, target);
  await brood.schedules.delete(scheduleId);
  if (flags.json) return printJson({ scheduleId, deleted: true });
  console.log(`Deleted ${scheduleId}. Runs that it has started go on.`);
}
