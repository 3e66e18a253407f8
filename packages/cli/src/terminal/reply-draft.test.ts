import { expect, test } from 'vitest';
import { ReplyDraft } from './reply-draft.ts';

const delta = (offset, text) => ({ type: 'delta', offset, text });
const status = (status) => ({ type: 'run', run: { status } });

test.each([
  ['text that overlaps a snapshot', [delta(0, 'One two'), delta(4, 'two three')], 'One two three'],
  ['a call that is made again', [delta(0, 'Wrong'), delta(0, 'Ri'), delta(2, 'ght')], 'Right'],
  ['a reply whose start was missed', [delta(9, 'end'), delta(12, 's')], '…ends'],
  ['text that arrives after a stop', [delta(0, 'One'), status('cancelled'), delta(3, ' two')], ''],
  ['a run that waits and goes on', [delta(0, 'One'), status('waiting'), status('running'), delta(0, 'Two')], 'Two'],
  ['the start of a silent reply', [delta(0, 'NO_RE')], ''],
  ["a child's text", [{ ...delta(0, 'Mine'), sessionKey: 'child' }], ''],
])('%s', (_, events, shown) => {
  const draft = new ReplyDraft('root');
  for (const event of events) draft.apply({ sessionKey: 'root', runId: 'run', ...event });
  expect(draft.text).toBe(shown);
});
