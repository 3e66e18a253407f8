import { expect, test, vi } from 'vitest';
import { costOf, priceOf } from './prices.ts';

const table = vi.hoisted(() => ({ loaded: false }));
vi.mock('@pydantic/genai-prices', (original) => {
  table.loaded = true;
  return original();
});

const model = (providerId, id, baseUrl?, api = 'openai-completions') => ({
  id,
  provider: { id: providerId, api, baseUrl },
});
const sonnet = model('anthropic', 'claude-sonnet-4-5', undefined, 'anthropic-messages');

test('a local model has no price, whatever its name, and does not load the table', async () => {
  for (const baseUrl of ['http://gpu.example.com/v1', 'https://10.0.0.5/v1', 'https://gpu', 'https://gpu.internal']) {
    const local = model('local', 'gpt-4o', baseUrl);
    expect(await priceOf(local)).toBeUndefined();
    expect(await costOf(local, { input: 10, output: 10 })).toBe(0);
  }
  expect(table.loaded).toBe(false);
});

test('a configured price wins, and cache rates default to the input rate', async () => {
  const priced = { ...sonnet, cost: { input: 1, output: 2, cacheRead: 0.1 } };
  expect(await priceOf(priced)).toBe(priced.cost);
  expect(await costOf(priced, { input: 3e6, output: 1e6, cacheRead: 1e6, cacheWrite: 1e6 })).toBeCloseTo(4.1);
});

test('the highest tier is reserved, and the tier that applied is charged', async () => {
  expect(await priceOf(sonnet)).toEqual({ input: 6, output: 22.5, cacheRead: 0.6, cacheWrite: 7.5 });
  expect(await costOf(sonnet, { input: 100_000, output: 0 })).toBeCloseTo(0.3);
  expect(await costOf(sonnet, { input: 300_000, output: 0 })).toBeCloseTo(1.8);
});

test('the priority tier costs its listed rate, else double', async () => {
  const gpt = model('openai', 'gpt-5.5');
  expect(await priceOf(gpt, true)).toMatchObject({ input: 12.5, output: 75 });
  expect(await costOf(gpt, { input: 0, output: 1e6 }, true)).toBeCloseTo(75);
  expect(await priceOf(sonnet, true)).toMatchObject({ input: 12, output: 45 });
});

test('a provider is recognised by its URL, or by its id behind a proxy', async () => {
  expect(await priceOf(model('work', 'gpt-4o', 'https://api.openai.com/v1'))).toMatchObject({ input: 2.5 });
  expect(await priceOf(model('openai', 'gpt-4o', 'http://proxy:4000/v1'))).toMatchObject({ input: 2.5 });
  expect(await priceOf(model('work', 'gpt-4o', 'https://llm.example.com/v1'))).toBeUndefined();
  expect(await priceOf(model('openai', 'no-such-model'))).toBeUndefined();
});

test('cache writes are charged as input where the table has no rate for them', async () => {
  expect(await costOf(model('openai', 'gpt-4o'), { input: 0, output: 0, cacheWrite: 1e6 })).toBeCloseTo(2.5);
});
