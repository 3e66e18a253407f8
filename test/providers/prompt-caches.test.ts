import { costOf } from '@brood/shared';
import { expect, onTestFinished, test } from 'vitest';
import { callModel } from '../../services/run-executor/src/model/call-model.ts';
import { requestTo, serve } from '../../services/run-executor/src/model/testing/servers.ts';
import { spawn, yieldTurn } from '../support/model.ts';
import { prepareWorld } from '../support/world.ts';
import * as formats from './formats.ts';
import { CACHE_RULES, PromptCache } from './prompt-caches.ts';
import { listen, sendJson } from './stand-in.ts';

const CLAUDE = 'claude-sonnet-5-5';
const LONG_TEXT = 'context '.repeat(10_000);
const said = (calls, bill, body) =>
  formats.claude({ thought: 'Hm', text: 'So.', calls, inputTokens: bill.tokens }, body).body;

test.each([
  ['answers', 200],
  ['is refused', 400],
])('forks wait for the first of them, which %s', async (_, status) => {
  let skippedMs = 0;
  const cache = new PromptCache(CACHE_RULES.anthropic, () => Date.now() + skippedMs);
  const forks = [1, 2, 3, 4].map((n) => spawn(`Fork ${n}`, { context: 'fork' }));
  const [steps, bills] = [[forks, [yieldTurn()]], { parent: [], forks: [] }];
  const hasYielded = Promise.withResolvers();
  const server = await listen(async (_, raw, response) => {
    const body = JSON.parse(raw);
    const isFork = raw.includes('Your task follows');
    const bill = cache.receive(body);
    const count = bills[isFork ? 'forks' : 'parent'].push(bill);
    // Meanwhile the other forks have all the time that they need to send theirs.
    if (isFork && count === 1) await hasYielded.promise;
    if (isFork && count === 1 && status !== 200) return sendJson(response, status, { error: { message: 'No' } });
    bill.beginReply();
    if (isFork && count === forks.length) skippedMs = 600_000;
    response.end(said(isFork ? [] : (steps.shift() ?? []), bill, body));
    if (!isFork && count === 2) hasYielded.resolve();
  });
  onTestFinished(server.close);
  const world = await prepareWorld();
  world.settings.models = { providers: { anthropic: { baseUrl: `${server.url}/v1`, apiKey: 'none' } } };
  world.settings.agents.defaults.model = `anthropic/${CLAUDE}`;
  const { api } = await world.inProcess();

  expect(await api.ended((await api.start(LONG_TEXT)).runId)).toMatchObject({ status: 'done' });

  expect(bills.forks).toHaveLength(4);
  const isCached = ({ read, tokens }) => read > 0.9 * tokens;
  if (status === 200) expect(bills.forks.map(isCached)).toEqual([false, true, true, true]);
  // The last came ten minutes after the one before.
  expect(bills.parent.map(isCached)).toEqual([false, true, true]);
});

test('a server that refuses a lifetime is not asked for one again', async () => {
  const { model, received } = await serve((response, { raw, body }) => {
    if (raw.includes('"ttl"'))
      sendJson(response, 400, { error: { message: 'cache_control.ttl: Extra inputs are not permitted' } });
    else response.end(said([], { tokens: 10 }, body));
  });
  const claude = model('anthropic-messages', CLAUDE);
  const reply = { role: 'assistant', model: claude.ref, parts: [{ type: 'text', text: 'Hello' }] };
  const messages = [{ role: 'user', text: 'Hi' }, reply, { role: 'user', text: 'More' }];
  for (const _ of [1, 2])
    await callModel(requestTo(claude, { messages, cache: { key: '', keepsLong: async () => true } }));
  expect(received.map(({ raw }) => raw.includes('"ttl"'))).toEqual([true, false, false]);
});

test('an hour in the cache costs twice the input price', async () => {
  const provider = { id: 'anthropic', api: 'anthropic-messages' };
  const tokens = { input: 100_000, output: 0, cacheWrite: 100_000, longCacheWrite: 100_000 };
  const listed = { id: 'claude-sonnet-4-6', provider };
  for (const model of [listed, { ...listed, cost: { input: 3, output: 15, cacheWrite: 3.75 } }])
    expect(await costOf(model, tokens)).toBeCloseTo(0.6);
});
