import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { inexactMetadataIn } from './metadata.ts';

const problemWith = (json) => inexactMetadataIn(`{"task":"a \\" 1234567890123456789","metadata":{"ids":[1, ${json}]}}`);

test.for([
  '1234567890123456789',
  '-9007199254740993',
  '9007199254740992',
  '0.12345678901234567891',
  '12345678.123456789012',
  '1e400',
  '1E-400',
])('%s is refused with its place', (json) => expect(problemWith(json)).toMatch(/^metadata\.ids\[1\]: .* as a string/));

test.for(['-9007199254740991', '1.50000000000000000000', '0e10', '1.5E+3', '1e-07', '"\\\\", "[1234567890123456789]"'])(
  '%s is taken',
  (json) => expect(problemWith(json)).toBeUndefined(),
);

test('whatever JavaScript writes in the range of safe integers is taken', () => {
  const doubles = fc.double({ min: Number.MIN_SAFE_INTEGER, max: Number.MAX_SAFE_INTEGER, noNaN: true });
  fc.assert(
    fc.property(doubles, (number) => problemWith(JSON.stringify(number)) === undefined),
    { seed: 1, numRuns: 2000 },
  );
});

test('a schema may still have the bounds of a 64-bit integer', () => {
  expect(inexactMetadataIn('{"outputSchema":{"maximum":9223372036854775807},"metadata":1}')).toBeUndefined();
});
