import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { closingQuoteIn } from './json.ts';

test('a string closes at its own last quote, and one that is cut short at the end of the text', () => {
  const text = fc.string({ unit: fc.constantFrom('\\', '"', 'a', '\n') });
  fc.assert(
    fc.property(text, text, (first, second) => {
      const closing = JSON.stringify(first).length;
      const json = JSON.stringify([first, second]);
      expect(closingQuoteIn(json, 1)).toBe(closing);
      expect(closingQuoteIn(json.slice(0, closing), 1)).toBe(closing);
    }),
    { seed: 1, numRuns: 1000 },
  );
});
