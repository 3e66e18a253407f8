// Where servers differ from one another, one call at a time.
import { NO_USAGE, textOf } from '@brood/shared';
import { describe, expect, test } from 'vitest';
import { toMessages } from '../../services/run-executor/src/context/messages.ts';
import { callModel } from '../../services/run-executor/src/model/call-model.ts';
import {
  APIS,
  chatChunk,
  events,
  requestTo,
  serve,
  serveMock,
} from '../../services/run-executor/src/model/testing/servers.ts';
import { sendJson } from './stand-in.ts';

const ok = { response: { content: 'Fine.' } };
const fine = events(chatChunk({ content: 'Fine.' }, 'stop'));
const chatModel = ({ model }, provider = 'test', id = undefined) => model('openai-completions', id, { id: provider });
const foreignCall = [
  { role: 'user', text: 'Go' },
  { role: 'assistant', model: 'a/b', parts: [{ type: 'tool-call', id: 'a', name: 'read', arguments: '{}' }] },
  { role: 'tool', results: [{ callId: 'a', name: 'read', text: 'done', isError: false }] },
];

test.each(APIS)("%s keeps a baseUrl's query, and sends no key header when it has no key", async (api) => {
  const { model, received } = await serveMock(ok);
  const baseUrl = `${model(api).provider.baseUrl}/?api-version=1`;
  await callModel(requestTo(model(api, undefined, { baseUrl, apiKey: undefined })));
  expect(received[0].url).toMatch(/^\/v1(beta)?\/[^?]+\?(alt=sse&)?api-version=1$/);
  expect(Object.keys(received[0].headers).join()).not.toMatch(/key|authorization/);
});

describe.each(['test', 'openai', 'groq', 'mistral', 'deepseek', 'openrouter'])(
  '%s, with no finish reason',
  (provider) => {
    const call = { index: 0, id: 'a', type: 'function', function: { name: 'read', arguments: '{}' } };
    const stream = events({ choices: [{ index: 0, delta: { content: 'Hi', tool_calls: [call] } }] });

    test('a stream that reached its end mark is an answer', async () => {
      const server = await serve((response) => response.write(`${stream}data: [DO`, () => response.end('NE]')));
      const { parts } = await callModel(requestTo(chatModel(server, provider)));
      expect(parts).toMatchObject([{ text: 'Hi' }, { name: 'read' }]);
    });

    test('one that did not is broken', async () => {
      const server = await serve((response) => response.end(stream));
      await expect(callModel(requestTo(chatModel(server, provider)))).rejects.toMatchObject({ kind: 'transient' });
    });
  },
);

describe('a tool call that the provider could not read', () => {
  const error = { message: 'Failed to call a function.', type: 'invalid_request_error', code: 'tool_use_failed' };

  test.each([
    ['as a refusal', (response) => sendJson(response, 400, { error })],
    ['within a stream', (response) => response.end(events({ error }))],
  ])('from Groq, %s', async (_, answer) => {
    const reply = await callModel(requestTo(chatModel(await serve(answer), 'groq')));
    expect(reply).toMatchObject({ parts: [], malformedCall: error.message });
    expect(reply.usage.inputTokens).toBeGreaterThan(0);
  });

  test('from Gemini, whose other calls are not run', async () => {
    const content = { parts: [{ text: 'Well' }, { functionCall: { name: 'read', args: {} } }] };
    const candidates = [{ content, finishReason: 'MALFORMED_FUNCTION_CALL', finishMessage: 'Malformed: read(' }];
    const { model } = await serve((response) => response.end(events({ candidates })));
    const reply = await callModel(requestTo(model('google-generative-ai')));
    expect(reply).toMatchObject({ parts: [{ text: 'Well' }], malformedCall: 'Malformed: read(' });
  });
});

describe('a setting that the server refuses', () => {
  /** What `field` was in each request of two calls, when the server takes only some of its values. */
  async function sentValues(field, isTaken, message, changes) {
    const server = await serve((response, { body }) =>
      isTaken(body[field]) ? response.end(fine) : sendJson(response, 400, { error: { message } }),
    );
    const request = requestTo(chatModel(server), changes);
    for (const _ of [1, 2]) await callModel(request).catch(() => {});
    return server.received.map(({ body }) => body[field]);
  }
  const tooLarge = 'max_tokens is too large. This model supports at most 8192 completion tokens';
  const large = { maxOutputTokens: 32_000 };

  test('an output limit is lowered, and stays so', async () => {
    expect(await sentValues('max_tokens', (limit) => limit <= 8192, tooLarge, large)).toEqual([
      32_000, 16_384, 8192, 8192,
    ]);
  });

  test('nothing is learnt from a call that never succeeds', async () => {
    const tries = [32_000, 16_384, 8192, 4096];
    expect(await sentValues('max_tokens', () => false, tooLarge, large)).toEqual([...tries, ...tries]);
  });

  test('a limit that does not fit beside one input is lowered for that input alone', async () => {
    const message = "'max_tokens' is too large. This model's maximum context length is 32768 tokens";
    expect(await sentValues('max_tokens', (limit) => limit < 30_000, message, large)).toEqual([
      32_000, 16_384, 32_000, 16_384,
    ]);
  });

  test.each([
    [['low'], ['none', 'low', 'low']],
    [[undefined], ['none', 'low', undefined, undefined]],
  ])('a thinking level becomes the nearest of %o', async (taken, sent) => {
    const isTaken = (effort) => taken.includes(effort);
    expect(await sentValues('reasoning_effort', isTaken, 'Invalid reasoning_effort', { thinking: 'off' })).toEqual(
      sent,
    );
  });

  test("Claude's block binding is left out for a gateway that drops its beta header", async () => {
    const message = 'thinking.adaptive.block_binding: Extra inputs are not permitted';
    const { model, received } = await serve((response) => sendJson(response, 400, { error: { message } }));
    await callModel(requestTo(model('anthropic-messages', 'claude-sonnet-5-5'))).catch(() => {});
    expect(received.map(({ body }) => Object.keys(body.thinking))).toEqual([['type', 'block_binding'], ['type']]);
  });
});

test.each([
  ['test', 'gpt-oss-120b', 'off', { reasoning_effort: 'low' }],
  ['test', 'Qwen/Qwen3-8B', 'off', { reasoning_effort: 'none', chat_template_kwargs: { enable_thinking: false } }],
  ['groq', 'openai/gpt-oss-120b', 'off', { reasoning_effort: 'low' }],
  ['groq', 'qwen/qwen3-32b', 'off', { reasoning_effort: 'none', reasoning_format: 'parsed' }],
  ['groq', 'llama-3.3-70b-versatile', 'high', {}],
  ['mistral', 'mistral-medium-latest', 'low', { reasoning_effort: 'high' }],
  ['deepseek', 'deepseek-flash', 'off', { thinking: { type: 'disabled' } }],
  ['openrouter', 'openai/gpt-5.5', 'xhigh', { reasoning: { effort: 'xhigh' } }],
])('%s asks %s for thinking level %s', async (provider, id, thinking, sent) => {
  const server = await serveMock(ok);
  await callModel(requestTo(chatModel(server, provider, id), { thinking }));
  const fields = Object.entries(server.received[0].body).filter(([name]) => /reasoning|thinking|template/.test(name));
  expect(Object.fromEntries(fields)).toEqual(sent);
});

test("DeepSeek behind a gateway is given thinking with another model's call", async () => {
  const server = await serveMock(ok);
  await callModel(requestTo(chatModel(server, 'test', 'deepseek-v4-pro'), { messages: foreignCall }));
  expect(server.received[0].body.messages[2].reasoning_content).toBe(' ');
});

test('Claude through OpenRouter gets cache marks, and costs what OpenRouter charged', async () => {
  const usage = { prompt_tokens: 10, completion_tokens: 1, total_tokens: 11, cost: 0.25 };
  const server = await serve((response) => response.end(fine + events({ choices: [], usage })));
  const claude = chatModel(server, 'openrouter', 'anthropic/claude-sonnet-5.5');
  const reply = await callModel(requestTo(claude, { messages: foreignCall }));
  const marked = server.received[0].body.messages.filter((message) =>
    JSON.stringify(message).includes('cache_control'),
  );
  expect(marked.map(({ role }) => role)).toEqual(['system', 'user', 'tool']);
  expect(reply.usage.usd).toBe(0.25);
});

test('setting output aside voids only the thinking between that output and then', () => {
  const reply = { role: 'assistant', model: 'a/b', parts: foreignCall[1].parts, usage: NO_USAGE };
  const step = () => [{ ...reply }, { role: 'tool', results: [{ call: 0, name: 'read', text: 'done' }] }];
  const secondSetAside = { role: 'user', kind: 'runtime', text: '', setsAside: [[3, 0]] };
  const messages = toMessages([...step(), ...step(), ...step(), secondSetAside, ...step()], 0);
  const replies = messages.filter(({ role }) => role === 'assistant');
  expect(replies.map(({ prefixChanged = false }) => prefixChanged)).toEqual([false, false, true, false]);
});

describe('Ollama', () => {
  const done = `${JSON.stringify({ message: { content: 'Grüße' }, done: true, done_reason: 'length' })}\n`;
  const ollama = (capabilities, answer) =>
    serve((response, { url }) => (url === '/api/show' ? sendJson(response, 200, { capabilities }) : answer(response)));

  test.each([
    [['thinking'], 'qwen3', 'low', true],
    [['thinking'], 'qwen3', 'off', false],
    [['thinking'], 'gpt-oss', 'off', 'low'],
    [[], 'llama3', 'high', undefined],
  ])('with %o, %s at level %s is told to think: %s', async (capabilities, id, thinking, think) => {
    const server = await ollama(capabilities, (response) => response.end(done));
    const reply = await callModel(requestTo(server.model('ollama', id), { thinking }));
    const { body } = server.received[1];
    expect([body.think, body.options]).toEqual([think, { num_ctx: 32_768, num_predict: 8000 }]);
    expect([textOf(reply.parts), reply.truncated]).toEqual(['Grüße', true]);
  });

  test.each([
    ['context-overflow', (to) => sendJson(to, 400, { error: 'the input length exceeds the context length' })],
    ['transient', (to) => to.end('{"message":{"content":"Hi"}}\n{"error":"runner stopped"}\n')],
    ['transient', (to) => to.end('{"message":{"content":"Hi"}}\n')],
  ])('fails as %s', async (kind, answer) => {
    await expect(callModel(requestTo((await ollama([], answer)).model('ollama')))).rejects.toMatchObject({ kind });
  });

  test('is known by its reply at any address, and asked again with nothing of that reply shown', async () => {
    const cut = events({ ...chatChunk({ content: 'Cut' }, 'stop'), system_fingerprint: 'fp_ollama' });
    const answers = { '/v1/chat/completions': cut, '/api/show': '{"capabilities":[]}', '/api/chat': done };
    const { model, received } = await serve((to, { url }) => to.end(answers[url]));
    const shown = [];
    const listed = model('openai-completions', 'qwen3', { models: [{ id: 'qwen3', contextWindow: 50_000 }] });
    for (const _ of [1, 2]) await callModel(requestTo(listed, { onText: (text) => shown.push(text) }));
    expect(shown).toEqual(['Grüße', 'Grüße']);
    expect(received.map(({ url }) => url)).toEqual([...Object.keys(answers), '/api/chat']);
    expect(received[2].body.options.num_ctx).toBe(50_000);
  });

  test('is still called where a proxy passes on only /v1', async () => {
    const stream = events({ ...chatChunk({ content: 'Fine.' }, 'stop'), system_fingerprint: 'fp_ollama' });
    const server = await serve((to, { url }) => (url.startsWith('/v1') ? to.end(stream) : to.writeHead(404).end()));
    expect(textOf((await callModel(requestTo(chatModel(server)))).parts)).toBe('Fine.');
  });
});
