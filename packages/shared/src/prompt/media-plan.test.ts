import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { NO_USAGE } from '../records/usage.ts';
import { contextTokens } from './context.ts';
import { MAX_REQUEST_MEDIA_BYTES, mediaTokens, planMedia } from './media-plan.ts';

const modelOf = (contextWindow = 200_000, input = ['text', 'image', 'pdf']) => ({
  ref: 'p/m',
  provider: { id: 'p', api: 'anthropic-messages' },
  contextWindow,
  input,
});
const image = (side = 300, bytes = 1000) => ({ mediaType: 'image/png', width: side, height: side, bytes });
const pdf = (pages, textBytes, bytes = 1000) => ({ mediaType: 'application/pdf', pages, textBytes, bytes });
const message = (...media) => ({ role: 'user', kind: 'message', text: 'Look', media });
const result = (...media) => ({ role: 'tool', results: [{ call: 0, name: 'read', text: '', media }] });
const reply = { role: 'assistant', parts: [], usage: NO_USAGE };
const formsOf = (context, model = modelOf()) => planMedia(context, model).map(({ form }) => form);

test('a request stays within every limit, whatever it is given', () => {
  const upTo = (max) => fc.integer({ min: 1, max });
  const media = fc.oneof(
    fc.tuple(upTo(1400), upTo(1e6)).map((args) => image(...args)),
    fc.tuple(upTo(150), fc.nat(2e6), upTo(8e6)).map((args) => pdf(...args)),
  );
  const entry = fc.tuple(fc.constantFrom(message, result), fc.array(media, { maxLength: 25, size: 'max' }));
  const property = fc.property(fc.array(entry), fc.constantFrom(8000, 200_000, 1e6), (entries, window) => {
    const context = entries.flatMap(([make, files]) => [reply, make(...files)]);
    const plan = planMedia(context, modelOf(window));
    const files = plan.filter(({ form }) => form === 'file').map(({ media }) => media);
    expect(files.length).toBeLessThanOrEqual(20);
    expect(files.reduce((sum, { pages = 1 }) => sum + pages, 0)).toBeLessThanOrEqual(100);
    expect(files.reduce((sum, { bytes }) => sum + bytes, 0)).toBeLessThanOrEqual(MAX_REQUEST_MEDIA_BYTES);
    expect(mediaTokens(plan)).toBeLessThanOrEqual(0.4 * window);
    expect(contextTokens(context, 0, plan)).toBe(contextTokens(context) + mediaTokens(plan));
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});

test("a hundred screenshots change a request's prefix eight times, and leave the attachment in it", () => {
  const context = [message(image())];
  let changes = 0;
  for (let step = 0; step < 100; step++) {
    const before = formsOf(context);
    context.push(reply, result(image()));
    const after = formsOf(context);
    if (`${after.slice(0, -1)}` !== `${before}`) changes++;
    expect([after[0], after.at(-1)]).toEqual(['file', 'file']);
  }
  expect(changes).toBe(8);
});

test('a PDF that is too long, or that the model cannot take, is sent as text if it has any', () => {
  const context = [message(pdf(2, 500), pdf(90, 500), pdf(2, 0))];
  expect(formsOf(context)).toEqual(['file', 'text', 'file']);
  expect(formsOf(context, modelOf(200_000, ['text']))).toEqual(['text', 'text', 'unsupported']);
});

test('what one model refused is still sent to another', () => {
  const refusal = { role: 'user', kind: 'runtime', text: '', refusedMedia: { model: 'p/m', which: 'all' } };
  const context = [message(image(), pdf(1, 9)), refusal, reply, result(image())];
  expect(formsOf(context)).toEqual(['refused', 'text', 'file']);
  expect(formsOf(context, { ...modelOf(), ref: 'p/other' })).toEqual(['file', 'file', 'file']);
});
