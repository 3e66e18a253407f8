import { expect, test } from 'vitest';
import { periodAccount } from './period-budget.ts';

test.for([
  ['day', '2027-12-31T23:59:59.999Z', '2027-12-31', '2028-01-01'],
  ['day', '2028-02-28T20:00:00-08:00', '2028-02-29', '2028-03-01'],
  ['month', '2028-02-01T00:00:00Z', '2028-02-01', '2028-03-01'],
  ['month', '2027-12-31T23:59:59.999Z', '2027-12-01', '2028-01-01'],
] as const)('the %s of %s lasts from %s to %s, in UTC', ([per, now, from, to]) => {
  const at = (time: number) => periodAccount('acme', { tokens: 1, per }, time);
  const { id, startsAt, resetsAt } = at(Date.parse(now));
  expect([startsAt, resetsAt]).toEqual([Date.parse(from), Date.parse(to)]);
  expect(at(startsAt).id).toBe(id);
  expect(at(resetsAt).id).not.toBe(id);
});
