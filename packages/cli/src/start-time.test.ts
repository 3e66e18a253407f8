import { expect, test } from 'vitest';
import { parseStartTime } from './start-time.ts';

test('reads a delay, a local time and a time with an offset, and guesses at nothing else', () => {
  expect(parseStartTime('+90m', 1000)).toBe(5_401_000);
  expect(parseStartTime('2030-05-01 09:00')).toBe(new Date(2030, 4, 1, 9).getTime());
  expect(parseStartTime('2030-05-01T09:00:30+02:00')).toBe(Date.UTC(2030, 4, 1, 7, 0, 30));
  for (const text of ['10', '+10', 'May 1', '2030-05-01', '2030-02-30 09:00', '2030-05-01 25:00'])
    expect(() => parseStartTime(text)).toThrow('is no time');
});
