import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { parsingLossIn } from './lossy-json.ts';

test.each([
  '{"a":1,"a":1}',
  '{"a":{"b":1} , "a" :2}',
  '[{"b":[{"a":"}","\\u0061":2}]}]',
  '{"a":"\\\\","b":"\\"","a":0}',
])('%s has a key twice', (json) => {
  expect(parsingLossIn(json)).toContain('"a" is given twice');
});

test.each(['{"a":{"a":1},"b":[{"a":1},{"a":2}]}', '{"a":"a","b":"\\"a\\":"}', '{"a":1,"a":', '"a":"a":', '{"a'])(
  '%s has not',
  (json) => expect(parsingLossIn(json)).toBeUndefined(),
);

test('what JSON.stringify writes has no key twice', () => {
  fc.assert(
    fc.property(fc.jsonValue(), (value) => parsingLossIn(JSON.stringify([value], null, 1)) === undefined),
    { seed: 1 },
  );
});
