import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { MessageList, toMessages } from './messages.ts';

const user = (kind, fields = {}) => ({ role: 'user', kind, text: kind, ...fields });
const reply = (calls, text = 'Reading.') => ({
  role: 'assistant',
  model: 'test/model',
  parts: [
    { type: 'text', text },
    ...Array.from({ length: calls }, (_, call) => ({
      type: 'tool-call',
      id: `${call}`,
      name: 'read',
      arguments: '{}',
    })),
  ],
});
const results = (...calls) => ({
  role: 'tool',
  results: calls.map((call) => ({ call, name: 'read', text: 'Output' })),
});

test('a step adds its messages, and leaves the earlier ones the same objects', () => {
  const list = new MessageList();
  const context = [user('task'), reply(1), results(0)];
  const before = list.of(context, 0);

  const after = list.of([...context, reply(2), results(1), results(0)], 0);

  expect(before).toHaveLength(3);
  expect(after.map((message) => before.indexOf(message))).toEqual([0, 1, 2, -1, -1]);
});

/** Each gives the entries to append. */
const APPENDS = {
  nothing: () => [],
  step: () => [reply(2), results(0, 1)],
  unanswered: () => [reply(2)],
  lateResult: () => [results(1)],
  emptyReply: () => [reply(0, '')],
  message: () => [user('message')],
  stop: () => [user('stop')],
  fork: () => [user('task'), user('runtime', { leads: true })],
  setAside: () => [user('runtime', { text: '', setsAside: [[1, 0]] })],
  summary: () => [user('summary')],
};

const change = fc.record({
  append: fc.oneof(fc.constant('step'), fc.constantFrom(...Object.keys(APPENDS))),
  // How many entries a summary leaves behind.
  dropped: fc.nat(4),
  // A request may be rendered with an entry that is then not stored.
  isTrial: fc.nat(5).map((n) => n === 0),
});

test('whatever happens to a context, its messages are those that it gives afresh', () => {
  fc.assert(
    fc.property(fc.array(change, { maxLength: 15, size: 'max' }), (changes) => {
      const list = new MessageList();
      let [context, from] = [[user('message')], 0];
      for (const { append, dropped, isTrial } of changes) {
        const gone = append === 'summary' ? Math.min(dropped, context.length) : 0;
        [context, from] = [[...context.slice(gone), ...APPENDS[append]()], from + gone];
        const rendered = isTrial ? [...context, user('runtime')] : context;
        expect(list.of(rendered, from)).toEqual(toMessages(rendered, from));
      }
    }),
    { seed: 1, numRuns: 300 },
  );
});
