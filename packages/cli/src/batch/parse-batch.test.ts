import { expect, test } from 'vitest';
import { parseBatch } from './parse-batch.ts';

test.for([
  ['{"task":"a","tools":{"deny":["exec"]},"tools":{}}', 'line 2: the key "tools" is given twice'],
  ['{"task":"a","metadata":{"id":1234567890123456789}}', 'line 2: metadata.id: this number is too large'],
  ['{"task":"a",}', 'line 2: not valid JSON: unexpected "}" (column 13)'],
])('%s is refused with its line', ([line, message]) => {
  expect(() => parseBatch(`{"task":"a"}\n${line}`, 'b', {})).toThrow(message);
});

test('metadata goes through as it was written', () => {
  const metadata = '{"__proto__":{"a":1},"text":"\\"\\n😀","numbers":[9007199254740991,-0.1,1e-7]}';
  const [{ request }] = parseBatch(`{"task":"a","metadata":${metadata}}`, 'b', {});
  expect(JSON.stringify(request.metadata)).toBe(metadata);
});
