import { expect, test } from 'vitest';
import { checkTiming, latestTick, nextTick } from './cron.ts';

const iso = (at) => new Date(at).toISOString().slice(5, 16);
const QUARTER_MS = 15 * 60_000;

const NEW_YORK = 'America/New_York';

test.each([
  ['a skipped time moves on', '30 2 * * *', NEW_YORK, ['03-13T07:30', '03-14T07:30', '03-15T06:30']],
  ['a repeated time counts once', '30 1 * * *', NEW_YORK, ['11-06T05:30', '11-07T05:30', '11-08T06:30']],
  ['a shift may be half an hour', '45 1 * * *', 'Australia/Lord_Howe', ['04-02T14:45', '04-03T14:45', '04-04T15:15']],
  ['hourly stays hourly', '30 * * * *', 'Europe/Berlin', ['10-31T00:30', '10-31T01:30', '10-31T02:30', '10-31T03:30']],
])('daylight saving: %s, whenever it is asked', (_, cron, timeZone, expected) => {
  const timing = { cron, timeZone };
  const ticks = expected.map((text) => Date.parse(`2027-${text}Z`));
  for (let now = ticks[1] - 3 * QUARTER_MS; now < ticks[1] + 7 * QUARTER_MS; now += QUARTER_MS) {
    expect(iso(nextTick(timing, now))).toBe(iso(ticks.find((at) => at > now)));
    expect(iso(latestTick(timing, ticks[0], now))).toBe(iso(ticks.findLast((at) => at <= now)));
  }
});

test('the latest tick is found after a long outage', () => {
  const timing = { cron: '*/5 9-17 * * MON-FRI', timeZone: 'Europe/Berlin' };
  const sunday = Date.parse('2027-06-20T12:00Z');
  expect(iso(latestTick(timing, Date.parse('2026-01-05T08:00Z'), sunday))).toBe('06-18T15:55');
});

const check = (cron, timeZone = 'UTC') => checkTiming({ cron, timeZone }, Date.parse('2027-01-01'), 300);

test.each([
  ['9 *', /five fields/],
  ['0 0 0 1 1 * 2030', /five fields/],
  ['61 * * * *', /cannot be used.*61/],
  ['0 0 30 2 *', /cannot be used/],
  ['@reboot', /cannot be used/],
  ['H 3 * * *', /has an H/],
  ['0,4 9 * * *', /240 s apart/],
  ['0,58 0,23 * * *', /120 s apart/],
  ['*/7 * * * *', /240 s apart/],
])('refuses %s', (cron, problem) => expect(() => check(cron)).toThrow(problem));

test('takes names of days, zones and periods, and no offset for a zone', () => {
  for (const cron of ['@daily', '0 9 * * THU', '*/5 * L * *', '30 0 9 29 2 *'])
    expect(() => check(cron, 'Asia/Kolkata')).not.toThrow();
  for (const zone of ['Mars/Olympus', '+02:00']) expect(() => check('@daily', zone)).toThrow(`timeZone: "${zone}"`);
});
