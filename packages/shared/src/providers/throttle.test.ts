// The throttle against each common kind of rate limiter, in virtual time.
import { describe, expect, test } from 'vitest';
import { randomOf } from '../../../../test/chaos/random.ts';
import { RATE_LIMITERS } from '../../../../test/support/rate-limiters.ts';
import { adjustThrottle } from './throttle.ts';

const START = 1_000_000_317;
const LATENCY_MS = 10;

/** Makes `calls` calls as fast as the throttle lets it, one a millisecond at most. */
function drive(calls, limiter, { saysWhen = false, cause = 'rate_limit' } = {}) {
  const answers = [];
  let [throttle, left, refused, lastSentAt, now] = [undefined, calls, 0, 0, START];
  let report = { from: now, sent: 0, refused: 0 };
  for (; left > 0 || answers.length > 0; now++) {
    const slot = throttle ? Math.max(throttle.resumeAt, lastSentAt + throttle.intervalMs) : now;
    if (left > 0 && slot <= now) {
      answers.push({ sentAt: now, waitMs: limiter(now) });
      [lastSentAt, left] = [Math.max(slot, now - 1), left - 1];
      report.sent++;
    }
    while (answers[0]?.sentAt + LATENCY_MS <= now) {
      const { sentAt, waitMs } = answers.shift();
      const pauseMs = saysWhen ? 1000 * Math.ceil(waitMs / 1000) : undefined;
      if (waitMs === 0) report.acceptedSentAt = sentAt;
      else {
        [left, refused] = [left + 1, refused + 1];
        report = { ...report, refused: report.refused + 1, trouble: { cause, reason: 'No', sentAt, pauseMs } };
      }
    }
    const hasNews = report.sent > 0 || report.acceptedSentAt;
    if (report.trouble || (throttle && hasNews && now - report.from >= 100)) {
      throttle = adjustThrottle(throttle, report, now);
      report = { from: now, sent: 0, refused: 0 };
    } else if (!throttle && now - report.from > 2000) report = { from: now, sent: 0, refused: 0 };
  }
  return { seconds: (now - START) / 1000, refused, throttle };
}

describe.each(Object.keys(RATE_LIMITERS))('a %s', (kind) => {
  test.each([
    [50, 1000, 2000, false],
    [50, 1000, 2000, true],
    [400, 1000, 20_000, false],
    [50, 60_000, 1000, false],
    [50, 60_000, 1000, true],
    [500, 60_000, 5000, false],
    [500, 60_000, 5000, true],
  ])('of %i calls in %i ms gets %i calls at nearly that rate (Retry-After: %s)', (limit, windowMs, calls, saysWhen) => {
    const { seconds, refused } = drive(calls, RATE_LIMITERS[kind](limit, windowMs), { saysWhen });
    expect(seconds / ((calls / limit) * (windowMs / 1000))).toBeLessThan(1.15);
    // Only probes can find where a minute's window ends, unless the provider says.
    expect(refused).toBeLessThan(windowMs > 1000 && !saysWhen ? 3 * seconds : calls / 10);
  });
});

test('refusals that come at any rate do not slow the calls to a crawl', () => {
  let calls = 0;
  const { seconds } = drive(20_000, () => Number((++calls * 0.618) % 1 < 0.05));
  expect(seconds).toBeLessThan(60);
});

test.each([
  [0.2, true],
  [0.2, false],
  [0.7, true],
])('a few seconds of refusals by chance (%f, Retry-After: %s) do not slow the calls for minutes', (share, saysWhen) => {
  for (let seed = 0; seed < 20; seed++) {
    const random = randomOf(seed);
    const limiter = (now) => Number(now > START + 2000 && now < START + 7000 && random.chance(share));
    expect(drive(8000, limiter, { saysWhen }).seconds).toBeLessThan(35);
  }
});

test('an outage of ten minutes gets a trickle of calls, and its end lifts the throttle', () => {
  const { seconds, refused, throttle } = drive(5000, (now) => Number(now < START + 600_000), { cause: 'outage' });
  expect(refused).toBeLessThan(120);
  expect(seconds).toBeLessThan(620);
  expect(throttle).toBeUndefined();
});
