import { expect, test } from 'vitest';
import { exceededJsonLimit, LIMITS, nestsTooDeep } from './limits.ts';

const nested = (levels) => '['.repeat(levels) + ']'.repeat(levels);
const listOf = (count, item) => `[${Array(count).fill(item)}]`;

test('nesting is allowed up to the limit, in text and in values alike', () => {
  expect(exceededJsonLimit(nested(LIMITS.nestingDepth))).toBeUndefined();
  expect(exceededJsonLimit(nested(LIMITS.nestingDepth + 1))).toBe('is nested more than 64 levels deep');
  expect(nestsTooDeep(JSON.parse(nested(LIMITS.nestingDepth)))).toBe(false);
  expect(nestsTooDeep(JSON.parse(nested(LIMITS.nestingDepth + 1)))).toBe(true);
});

test('values are counted, those that no comma comes before too', () => {
  expect(exceededJsonLimit(listOf(LIMITS.jsonValues, 0))).toBeUndefined();
  expect(exceededJsonLimit(listOf(LIMITS.jsonValues + 1, 0))).toBe('has more than 100000 values');
  expect(exceededJsonLimit(listOf(2000, nested(60)))).toBe('has more than 100000 values');
});

test('what a string holds is not counted', () => {
  expect(exceededJsonLimit(JSON.stringify(['\\', '"[{,'.repeat(LIMITS.jsonValues)]))).toBeUndefined();
});
