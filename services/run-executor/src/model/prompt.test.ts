import { toolCallsOf } from '@brood/shared';
import { describe, expect, test } from 'vitest';
import { callModel } from './call-model.ts';
import { APIS, chatChunk, events, requestTo, serve, serveMock } from './testing/servers.ts';

const ok = { response: { content: 'Fine.' } };
const user = (text) => ({ role: 'user', text });
const reply = (model, ...parts) => ({ role: 'assistant', model, parts });
const call = (id, text = '{}', name = 'read') => ({ type: 'tool-call', id, name, arguments: text });
const answers = (calls, text = 'done') => ({
  role: 'tool',
  results: calls.map(({ id, name }) => ({ callId: id, name, text, isError: false })),
});

/** Gets a reply, stores it as JSON, and returns what is sent next to the same model and to another. */
async function replay({ model, received }, api) {
  const { parts } = JSON.parse(JSON.stringify(await callModel(requestTo(model(api)))));
  for (const author of [model(api).ref, 'other/model']) {
    const messages = [user('Hello'), reply(author, ...parts), answers(toolCallsOf(parts))];
    await callModel(requestTo(model(api), { messages }));
  }
  expect(received[2].raw).not.toMatch(/Let me look|SIGNED/);
  return received[1].body;
}

describe('thinking goes back only to the model that wrote it', () => {
  const response = { reasoning: 'Let me look', toolCalls: [{ name: 'read', arguments: '{}' }] };

  test('Anthropic, with signatures and redacted blocks', async () => {
    const signed = { ...response, reasoningSignature: 'SIGNED', redactedThinking: ['SIGNED-HIDDEN'] };
    const { messages } = await replay(await serveMock({ response: signed }), 'anthropic-messages');
    expect(messages[1].content).toMatchObject([
      { type: 'redacted_thinking', data: 'SIGNED-HIDDEN' },
      { type: 'thinking', thinking: 'Let me look', signature: 'SIGNED' },
      { type: 'tool_use', id: messages[2].content[0].tool_use_id },
    ]);
  });

  test('OpenAI, encrypted and with nothing stored', async () => {
    const server = await serveMock({ response }, (stream, to) =>
      to.end(stream.replaceAll(/"encrypted_content":"[^"]+"/g, '"encrypted_content":"SIGNED"')),
    );
    const body = await replay(server, 'openai-responses');
    expect(body).toMatchObject({ store: false, include: ['reasoning.encrypted_content'] });
    expect(body.input.slice(2)).toMatchObject([
      { type: 'reasoning', encrypted_content: 'SIGNED', summary: [{ text: 'Let me look' }] },
      { type: 'function_call' },
      { type: 'function_call_output' },
    ]);
  });

  test('Google, with the signature on the call', async () => {
    const server = await serveMock({ response }, (stream, to) =>
      to.end(stream.replace('"functionCall"', '"thoughtSignature":"SIGNED",$&')),
    );
    expect((await replay(server, 'google-generative-ai')).contents[1].parts).toMatchObject([
      { thought: true, text: 'Let me look' },
      { functionCall: { name: 'read' }, thoughtSignature: 'SIGNED' },
    ]);
  });

  test('compatible servers, as reasoning_content', async () => {
    const { messages } = await replay(await serveMock({ response }), 'openai-completions');
    expect(messages[2].reasoning_content).toBe('Let me look');
  });

  test("Gemini's compatible endpoint, with the signature on the call", async () => {
    const extra_content = { google: { thought_signature: 'SIGNED' } };
    const tool_calls = [{ id: 'a', function: { name: 'read', arguments: '{}' }, extra_content }];
    const server = await serve((to) => to.end(events(chatChunk({ tool_calls }, 'tool_calls'))));
    expect((await replay(server, 'openai-completions')).messages[2].tool_calls).toMatchObject([{ extra_content }]);
  });
});

/** The ids and inputs of the calls in a request, and the ids of the results. */
const toolTraffic = {
  'openai-completions': ({ messages }) => [
    messages.flatMap((m) => m.tool_calls ?? []).map((c) => [c.id, JSON.parse(c.function.arguments)]),
    messages.flatMap((m) => m.tool_call_id ?? []),
  ],
  'openai-responses': ({ input }) => [
    input.filter((i) => i.type === 'function_call').map((c) => [c.call_id, JSON.parse(c.arguments)]),
    input.filter((i) => i.type === 'function_call_output').map((r) => r.call_id),
  ],
  'anthropic-messages': ({ messages }) => [
    messages.flatMap((m) => m.content).flatMap((b) => (b.type === 'tool_use' ? [[b.id, b.input]] : [])),
    messages.flatMap((m) => m.content).flatMap((b) => b.tool_use_id ?? []),
  ],
  'google-generative-ai': ({ contents }) => [
    contents.flatMap((c) => c.parts).flatMap(({ functionCall: c }) => (c ? [[c.id, c.args]] : [])),
    contents.flatMap((c) => c.parts).flatMap((p) => p.functionResponse?.id ?? []),
  ],
};

describe.each(APIS)('%s', (api) => {
  test('calls are replayed with distinct ids, plain names and object inputs', async () => {
    const { model, received } = await serveMock(ok);
    const own = [call('x', '{"path":"a"}'), call('x', '{"path'), call('', '')];
    const foreign = [call('x', 'null'), call('functions.read:0', '{}', 'functions.read')];
    const messages = [
      user('Go'),
      reply(model(api).ref, ...own),
      answers(own),
      reply('a/b', ...foreign),
      answers(foreign),
    ];
    await callModel(requestTo(model(api), { messages }));
    const [calls, resultIds] = toolTraffic[api](received[0].body);
    expect(calls).toEqual([
      ['x', { path: 'a' }],
      ['call00001', { invalidArguments: '{"path' }],
      ['call00002', {}],
      ['call00003', { invalidArguments: 'null' }],
      ['call00004', {}],
    ]);
    expect(resultIds).toEqual(calls.map(([id]) => id));
    expect(received[0].raw).not.toContain('functions.read');
  });

  test('nothing empty or malformed is sent', async () => {
    const { model, received } = await serveMock(ok);
    const { ref } = model(api);
    const messages = [
      user(''),
      reply(ref),
      user('Half an emoji: \ud83d'),
      reply(ref, { type: 'thinking', text: 'Unfinished' }, { type: 'text', text: ' ' }),
      user('Well?'),
      reply(ref, { type: 'text', text: '' }, call('a')),
      answers([call('a')], ''),
    ];
    await callModel(requestTo(model(api), { system: '', tools: [], messages }));
    expect(received[0].raw).not.toMatch(/" ?"[,}]|\[\]|\\ud83d|Unfinished/);
  });
});

test.each([
  ['openai-completions', 'qwen3', 'system user assistant tool user assistant user'],
  ['openai-completions', 'devstral', 'system user assistant tool assistant user assistant user'],
  ['anthropic-messages', 'claude-sonnet-4-6', 'user assistant user assistant user'],
  ['google-generative-ai', 'gemini-3.5-flash', 'user model user user model user'],
])('%s orders the roles as %s wants them', async (api, id, roles) => {
  const { model, received } = await serveMock(ok);
  const said = reply('a/b', { type: 'text', text: 'Hm.' });
  const messages = [user('One'), user('Two'), reply('a/b', call('a')), answers([call('a')]), user('Three'), said];
  await callModel(requestTo(model(api, id), { messages: [...messages, user('Now')] }));
  const { body, raw } = received[0];
  expect((body.messages ?? body.contents).map(({ role }) => role).join(' ')).toBe(roles);
  expect(raw).toMatch(/One.*Two.*Three.*Now/);
});

describe('cache breakpoints', () => {
  const history = [
    user('Go'),
    reply('a/b', call('a')),
    answers([call('a')]),
    reply('a/b', call('b')),
    answers([call('b')]),
  ];

  test('Anthropic gets a stable prefix, marked where each request ended', async () => {
    const { model, received } = await serveMock(ok);
    for (const length of [3, 5]) {
      const turn = { messages: history.slice(0, length) };
      await callModel(requestTo(model('anthropic-messages'), turn));
    }
    const [before, after] = received.map(({ body }) => [
      ...body.tools,
      ...body.system,
      ...body.messages.flatMap((m) => m.content),
    ]);
    const marked = (blocks) => blocks.flatMap((block, index) => (block.cache_control ? [index] : []));
    expect([marked(before), marked(after)]).toEqual([
      [1, 2, 4],
      [1, 3, 4, 6],
    ]);
    const prefix = (blocks) => JSON.stringify(blocks.slice(0, 5).map(({ cache_control: _, ...block }) => block));
    expect(prefix(after)).toBe(prefix(before));
  });

  test.each([
    ['gpt-6.1-sol', [0, 3, 5]],
    ['gpt-5.5', []],
  ])('%s gets marks only if it takes them', async (id, positions) => {
    const { model, received } = await serveMock(ok);
    await callModel(requestTo(model('openai-responses', id), { messages: history }));
    const items = received[0].body.input.map((item) => JSON.stringify(item));
    expect(items.flatMap((item, index) => (item.includes('prompt_cache_breakpoint') ? [index] : []))).toEqual(
      positions,
    );
  });
});
