import { expect, test } from 'vitest';
import { roundedIntegerIn } from './json-numbers.ts';

test.for([
  ['{"id":1234567890123456789}', '1234567890123456789'],
  ['[1, -9007199254740993]', '9007199254740993'],
  ['9007199254740993', '9007199254740993'],
  ['[9007199254740992, 100000000000000000000000, 6.02e23]', undefined],
  ['{"pi":3.14159265358979323846}', undefined],
  ['{"id":"a \\" 1234567890123456789"}', undefined],
])('the integer that parsing would round in %s is %s', ([json, integer]) => {
  expect(roundedIntegerIn(json ?? '')).toBe(integer);
});
