// When a cron expression ticks. It is read by the parser that BullMQ's job schedulers use.
import { invalid, messageOf, refuse, type Schedule } from '@brood/shared';
import { CronExpressionParser } from 'cron-parser';

type Timing = Pick<Schedule, 'cron' | 'timeZone'>;

const DAY_SECONDS = 86_400;
/** Longer than any time that a change of the clocks skips or repeats. */
const CLOCK_CHANGE_MS = 3 * 3600_000;

const parse = ({ cron, timeZone }: Timing, now: number) =>
  CronExpressionParser.parse(cron, { tz: timeZone, currentDate: new Date(now) });

/** The first tick after this time. */
export function nextTick(timing: Timing, after: number): number {
  const format = new Intl.DateTimeFormat('en', { timeZone: timing.timeZone, timeZoneName: 'longOffset' });
  const offsetAt = (at: number) => format.formatToParts(at).find(({ type }) => type === 'timeZoneName')?.value;
  // Started just after a change of the clocks, the parser misses a tick that was moved, or gives one a second time.
  const hasChanged = offsetAt(after) !== offsetAt(after - CLOCK_CHANGE_MS);
  const expression = parse(timing, hasChanged ? after - CLOCK_CHANGE_MS : after);
  for (;;) {
    const at = expression.next().getTime();
    if (at > after) return at;
  }
}

/** The last tick up to `now`, given one that is `due`. The parser's `prev` misses a tick that daylight saving has moved. */
export function latestTick(timing: Timing, due: number, now: number): number {
  let latest = due;
  for (let spanMs = 60_000; latest === due && now - spanMs > due; spanMs *= 4) {
    const found = nextTick(timing, now - spanMs);
    if (found <= now) latest = found;
  }
  for (let next = nextTick(timing, latest); next <= now; next = nextTick(timing, next)) latest = next;
  return latest;
}

/** By the clock, and as if it ticked every day. */
function shortestGapSeconds(timing: Timing, now: number): number {
  const { hour, minute, second } = parse(timing, now).fields;
  const times = hour.values
    .flatMap((h) => minute.values.flatMap((m) => second.values.map((s) => h * 3600 + m * 60 + s)))
    .sort((a, b) => a - b);
  const tomorrow = (times[0] ?? 0) + DAY_SECONDS;
  return times.reduce((least, time, place) => Math.min(least, (times[place + 1] ?? tomorrow) - time), DAY_SECONDS);
}

function isZoneName(timeZone: string): boolean {
  try {
    // Newer versions of Node take offsets too, and older ones would then fail on the stored schedule.
    return /^[a-z]/i.test(new Intl.DateTimeFormat('en', { timeZone }).resolvedOptions().timeZone);
  } catch {
    return false;
  }
}

export function checkTiming(timing: Timing, now: number, minIntervalSeconds: number): void {
  const { cron, timeZone } = timing;
  if (!isZoneName(timeZone)) {
    const error = `timeZone: ${JSON.stringify(timeZone)} is not the name of a time zone, such as Europe/Berlin or UTC.`;
    refuse(invalid('invalid_time_zone', error));
  }
  const refuseCron = (problem: string) => refuse(invalid('invalid_cron', `cron: ${JSON.stringify(cron)} ${problem}`));
  // The parser fills in missing fields, so that "9 *" would tick every minute.
  if (!/^(@\w+|\S+( \S+){4,5})$/.test(cron))
    refuseCron('must have five fields: minute, hour, day of month, month and day of week. Seconds may come first.');
  if (/(?<![a-z])H/i.test(cron)) refuseCron('has an H, which would pick another time at each tick. Name a time.');
  try {
    nextTick(timing, now);
  } catch (error) {
    refuseCron(`cannot be used: ${messageOf(error).replace(/\.$/, '')}.`);
  }
  const gap = shortestGapSeconds(timing, now);
  if (gap < minIntervalSeconds) {
    const error = `cron: its ticks can be ${gap} s apart, and schedules.minIntervalSeconds is ${minIntervalSeconds}.`;
    refuse(invalid('too_frequent', error));
  }
}
