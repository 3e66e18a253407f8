import { getEventListeners } from 'node:events';
import { gzipSync } from 'node:zlib';
import { textOf, toolCallsOf } from '@brood/shared';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { callModel } from './call-model.ts';
import { API_KEY, APIS, chatChunk, events, requestTo, serve, serveMock } from './testing/servers.ts';

const ok = { response: { content: 'Fine.' } };

describe.each(APIS)('%s', (api) => {
  test('streams text, and reports usage at the configured price', async () => {
    const usage = {
      'openai-completions': { prompt_tokens: 1000, completion_tokens: 50 },
      'google-generative-ai': { promptTokenCount: 1000, candidatesTokenCount: 50 },
    }[api] ?? { input_tokens: 1000, output_tokens: 50 };
    const { model, received } = await serveMock({ response: { content: 'Grüße aus 東京, friend', usage } });
    const deltas = [];
    const priced = { ...model(api, undefined, { headers: { 'x-team': 'blue' } }), cost: { input: 2, output: 10 } };
    const reply = await callModel(requestTo(priced, { onText: (delta) => deltas.push(delta) }));
    expect([textOf(reply.parts), reply.truncated]).toEqual(['Grüße aus 東京, friend', false]);
    expect(deltas.join('')).toBe(textOf(reply.parts));
    expect(reply.usage).toEqual({
      inputTokens: 1000,
      outputTokens: 50,
      cachedInputTokens: 0,
      totalTokens: 1050,
      usd: 0.0025,
    });
    expect(JSON.stringify(received[0].headers)).toContain(API_KEY);
    expect(received[0].headers['x-team']).toBe('blue');
  });

  test('returns parallel tool calls in order', async () => {
    const toolCalls = ['a', 'b'].map((path) => ({ name: 'read', arguments: JSON.stringify({ path }) }));
    const { model } = await serveMock({ response: { toolCalls } });
    const calls = toolCallsOf((await callModel(requestTo(model(api)))).parts);
    expect(calls).toMatchObject(toolCalls);
    expect(new Set(calls.map(({ id }) => id)).size).toBe(2);
  });

  test('says when the reply hit the output limit', async () => {
    const { model } = await serveMock(
      { response: { content: 'Once upon', finishReason: 'length' } },
      (stream, response) =>
        // aimock leaves out the reason that the Responses API gives.
        response.end(stream.replace('"status":"incomplete"', '$&,"incomplete_details":{"reason":"max_output_tokens"}')),
    );
    expect(await callModel(requestTo(model(api)))).toMatchObject({ truncated: true });
  });

  test('takes no key from the environment', async () => {
    for (const name of ['ANTHROPIC', 'OPENAI', 'GOOGLE_GENERATIVE_AI']) vi.stubEnv(`${name}_API_KEY`, 'ambient-key');
    onTestFinished(vi.unstubAllEnvs);
    const { model, received } = await serveMock(ok);
    await callModel(requestTo(model(api, undefined, { apiKey: undefined })));
    expect(JSON.stringify(received)).not.toContain('ambient-key');
  });
});

const budget = (budget_tokens) => ({ max_tokens: 8000, thinking: { type: 'enabled', budget_tokens } });
const dropping = { type: 'adaptive', block_binding: { prefix_mismatch_behavior: 'drop_block' } };
const gemini = (thinkingConfig) => ({ generationConfig: { thinkingConfig } });

test.each([
  [
    'anthropic-messages',
    'claude-sonnet-4-6',
    'high',
    { thinking: { type: 'adaptive' }, output_config: { effort: 'high' } },
  ],
  ['anthropic-messages', 'claude-sonnet-4-6', 'off', { thinking: { type: 'disabled' } }],
  ['anthropic-messages', 'claude-haiku-4-5', 'high', budget(4800)],
  ['anthropic-messages', 'claude-haiku-4-5', 'minimal', budget(1024)],
  ['anthropic-messages', 'claude-sonnet-5-5', undefined, { thinking: dropping }],
  ['anthropic-messages', 'claude-sonnet-5-5', 'off', { thinking: dropping, output_config: { effort: 'low' } }],
  ['anthropic-messages', 'claude-opus-5-5', 'xhigh', { thinking: dropping, output_config: { effort: 'xhigh' } }],
  ['openai-responses', 'gpt-5.5', 'off', { reasoning: { effort: 'none' } }],
  ['openai-responses', 'gpt-6.1-sol', 'off', { reasoning: { effort: 'low' } }],
  ['openai-responses', 'my-deployment', 'high', { reasoning: { effort: 'high' } }],
  ['openai-completions', 'qwen3', 'xhigh', { reasoning_effort: 'high' }],
  ['google-generative-ai', 'gemini-3.5-flash', 'xhigh', gemini({ thinkingLevel: 'high' })],
  ['google-generative-ai', 'gemini-3.8-flash', 'off', gemini({ thinkingLevel: 'low' })],
  ['google-generative-ai', 'gemini-2.5-flash', 'off', gemini({ thinkingBudget: 0 })],
])('%s asks %s for thinking level %s', async (api, id, thinking, sent) => {
  const { model, received } = await serveMock(ok);
  await callModel(requestTo(model(api, id), { thinking }));
  expect(received[0].body).toMatchObject(sent);
});

test.each(APIS)('%s leaves thinking and the tier to the model unless asked', async (api) => {
  const { model, received } = await serveMock(ok);
  await callModel(requestTo(model(api)));
  expect(received[0].raw).not.toMatch(/thinking|effort|tier|speed/i);
});

test.each([
  ['anthropic-messages', 'claude-opus-5-5', '"speed":"fast"'],
  ['openai-responses', 'gpt-5.5', '"service_tier":"priority"'],
  ['openai-completions', 'qwen3', '"service_tier":"priority"'],
  ['google-generative-ai', 'gemini-3.5-flash', '"serviceTier":"priority"'],
])('%s asks %s for its priority tier', async (api, id, field) => {
  const { model, received } = await serveMock(ok);
  await callModel(requestTo(model(api, id), { fast: true }));
  expect(received[0].raw).toContain(field);
});

test('a Claude model with no fast mode is called as usual', async () => {
  const { model, received } = await serveMock(ok);
  await callModel(requestTo(model('anthropic-messages'), { fast: true }));
  expect(received[0].body.speed).toBeUndefined();
});

test("OpenAI's models get max_completion_tokens, other servers max_tokens, and both are asked for usage", async () => {
  const { model, received } = await serveMock(ok);
  await callModel(requestTo(model('openai-completions', 'gpt-5.5', { id: 'openai' })));
  await callModel(requestTo(model('openai-completions')));
  expect(received.map(({ body }) => [body.max_completion_tokens, body.max_tokens, body.stream_options])).toEqual([
    [8000, undefined, { include_usage: true }],
    [undefined, 8000, { include_usage: true }],
  ]);
});

test('usage that a server does not report is estimated', async () => {
  const { model } = await serve((response) => response.end(events(chatChunk({ content: 'x'.repeat(40) }, 'eos'))));
  const request = requestTo(model('openai-completions'), { system: 's'.repeat(393), tools: [] });
  expect((await callModel(request)).usage).toMatchObject({ inputTokens: 100, outputTokens: 10, totalTokens: 110 });
});

test('cache reads and writes are counted and priced, at the speed that was served', async () => {
  const usdAt = async (speed) => {
    const usage = { input_tokens: 100, cache_read_input_tokens: 1000, cache_creation_input_tokens: 200, speed };
    const stream = events(
      { type: 'message_start', message: { usage } },
      { type: 'message_delta', delta: { stop_reason: 'end_turn' }, usage: { output_tokens: 10 } },
      { type: 'message_stop' },
    );
    const { model } = await serve((response) => response.end(stream));
    const opus = model('anthropic-messages', 'claude-opus-5', { id: 'anthropic' });
    const reply = await callModel(requestTo(opus, { fast: true }));
    expect(reply.usage).toMatchObject({ inputTokens: 1300, cachedInputTokens: 1000, outputTokens: 10 });
    return reply.usage.usd;
  };
  const standard = (100 * 5 + 1000 * 0.5 + 200 * 6.25 + 10 * 25) / 1e6;
  expect(await usdAt('standard')).toBeCloseTo(standard, 9);
  expect(await usdAt('fast')).toBeCloseTo(2 * standard, 9);
});

test('a fast call that Google served at its standard tier costs the standard price', async () => {
  const usdAt = async (tier) => {
    const stream = events({ candidates: [{ content: { parts: [{ text: 'Hi' }] }, finishReason: 'STOP' }] });
    const { model } = await serve((to) => to.writeHead(200, { 'x-gemini-service-tier': tier }).end(stream));
    const flash = model('google-generative-ai', undefined, { id: 'google' });
    return (await callModel(requestTo(flash, { fast: true }))).usage.usd;
  };
  expect((await usdAt('priority')) / (await usdAt('standard'))).toBeCloseTo(2);
});

test('tool calls survive missing ids and arguments that are not JSON', async () => {
  const written = ['{"path": "a', '', '[1]'];
  const tool_calls = written.map((text, index) => ({ index, function: { name: 'read', arguments: text } }));
  const { model } = await serve((response) => response.end(events(chatChunk({ tool_calls }, 'tool_calls'))));
  const { parts } = await callModel(requestTo(model('openai-completions')));
  expect(parts.map((part) => part.arguments)).toEqual(written);
  expect(new Set(parts.map(({ id }) => id)).size).toBe(3);
});

test('calls share connections and leave no listener on the signal', async () => {
  const { model, server } = await serve((response) => response.end(events(chatChunk({ content: 'Hi' }, 'stop'))));
  let connections = 0;
  server.on('connection', () => connections++);
  const request = requestTo(model('openai-completions'));
  for (let call = 0; call < 20; call++) await callModel(request);
  expect(connections).toBeLessThan(3);
  await vi.waitFor(() => expect(getEventListeners(request.signal, 'abort')).toEqual([]));
});

test('a server that compresses unless it is asked not to is understood, also after informational replies', async () => {
  const { model } = await serve((response, { headers }) => {
    const reply = events(chatChunk({ content: 'Hi' }, 'stop'));
    response.writeProcessing();
    if (headers['accept-encoding'] === 'identity') response.end(reply);
    else response.writeHead(200, { 'content-encoding': 'gzip' }).end(gzipSync(reply));
  });
  expect(textOf((await callModel(requestTo(model('openai-completions')))).parts)).toBe('Hi');
});
