import { once } from 'node:events';
import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { callModel } from './call-model.ts';
import { ModelError } from './model-error.ts';
import { API_KEY, APIS, chatChunk, events, requestTo, serve, serveMock } from './testing/servers.ts';

const story = { response: { content: 'A long answer, which arrives in many small pieces.' } };
const firstHalf = (stream) => `${stream.slice(0, stream.indexOf('\n\n', stream.indexOf('which')))}\n\n`;
const cut = { kind: 'transient', mayHaveBilled: true };

async function failureOf(model, changes) {
  const error = await callModel(requestTo(model, changes)).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(ModelError);
  return error;
}

async function refusedWith(status, body, headers) {
  const { model } = await serve((response) =>
    response.writeHead(status, headers).end(typeof body === 'string' ? body : JSON.stringify(body)),
  );
  return failureOf(model('openai-completions'));
}

describe.each(APIS)('%s', (api) => {
  test.each([
    [429, { kind: 'rate-limit', retryAfterMs: 7000 }],
    [401, { kind: 'key' }],
    [503, { kind: 'unavailable' }],
    [500, { kind: 'transient' }],
    [400, { kind: 'permanent' }],
  ])("status %i carries the provider's message", async (status, expected) => {
    const { model } = await serveMock({ response: { error: { message: 'Not today.' }, status, retryAfter: 7 } });
    expect(await failureOf(model(api))).toMatchObject({
      ...expected,
      status,
      message: 'Not today.',
      mayHaveBilled: false,
    });
  });

  test('the key and header values stay out of the error', async () => {
    const error = { message: `Bad key ${API_KEY} for proxy-token-42` };
    const { model } = await serveMock({ response: { error, status: 401 } });
    const failure = await failureOf(model(api, undefined, { headers: { 'x-proxy': 'Bearer proxy-token-42' } }));
    expect(failure.message).toBe('Bad key [redacted] for [redacted]');
    expect(inspect(failure, { depth: null })).not.toContain(API_KEY);
  });

  test('a reply that has begun says that it used up a stated limit', async () => {
    const mock = await serveMock(story);
    const spent = { 'x-ratelimit-remaining-requests': '0', 'x-ratelimit-reset-requests': '2s' };
    mock.server.prependListener('request', (_, response) => response.setHeaders(new Headers(spent)));
    const seen = [];
    await callModel(requestTo(mock.model(api), { onAccepted: (limit) => seen.push(limit) }));
    expect(seen).toEqual([{ resetMs: 2000 }]);
  });

  test('a dropped connection is transient', async () => {
    const { model } = await serveMock({ ...story, latency: 2, truncateAfterChunks: 6 });
    expect(await failureOf(model(api))).toMatchObject(cut);
  });

  test.each([
    ['half way', firstHalf],
    ['at once', () => ''],
    ['with a web page', () => '<html>Welcome</html>'],
  ])('a stream that ends cleanly %s is not an answer', async (_, shorten) => {
    const { model } = await serveMock(story, (stream, response) => response.end(shorten(stream)));
    expect(await failureOf(model(api))).toMatchObject(cut);
  });

  test('aborting rejects with the reason and hangs up', async () => {
    let hungUp: Promise<unknown>;
    const { model } = await serveMock(story, (stream, response) => {
      hungUp = once(response, 'close');
      response.write(firstHalf(stream));
    });
    const controller = new AbortController();
    const onText = () => controller.abort('cancelled');
    await expect(callModel(requestTo(model(api), { signal: controller.signal, onText }))).rejects.toBe('cancelled');
    await hungUp;
  });

  test('aborting before any answer rejects with the reason', async () => {
    const controller = new AbortController();
    const reason = new Error('timed out');
    const { model } = await serve(() => controller.abort(reason));
    await expect(callModel(requestTo(model(api), { signal: controller.signal }))).rejects.toBe(reason);
  });
});

test('silence before the headers or between chunks times out', async () => {
  const servers = [
    await serve(() => {}),
    await serve((response) => response.write(events(chatChunk({ content: 'A' })))),
  ];
  const failures = servers.map(({ model }) => failureOf(model('openai-completions', 'm', { idleTimeoutSeconds: 1 })));
  expect(await Promise.all(failures)).toMatchObject([
    { ...cut, message: expect.stringContaining('Headers Timeout') },
    { ...cut, message: expect.stringContaining('Body Timeout') },
  ]);
});

test('a server that is down cannot have billed', async () => {
  const { model, server } = await serve(() => {});
  await once(server.close(), 'close');
  expect(await failureOf(model('anthropic-messages'))).toMatchObject({ kind: 'unavailable', mayHaveBilled: false });
});

test('a key that cannot be a header is permanent, and stays out of the error', async () => {
  const { model } = await serve(() => {});
  const failure = await failureOf(model('anthropic-messages', undefined, { apiKey: 'first-line\nsecond-line' }));
  expect(failure).toMatchObject({ kind: 'permanent', mayHaveBilled: false });
  expect(failure.message).not.toContain('first-line');
});

const googleQuota = (quotaId) => ({
  message: 'You exceeded your current quota, please check your plan and billing details.',
  details: [{ violations: [{ quotaId }] }, { '@type': 'type.googleapis.com/google.rpc.RetryInfo', retryDelay: '1.5s' }],
});

test.each([
  [429, { message: 'You exceeded your current quota.', code: 'insufficient_quota' }, 'quota'],
  [429, googleQuota('GenerateRequestsPerDayPerProjectPerModel'), 'quota'],
  [400, { message: 'Your credit balance is too low to access the Anthropic API.' }, 'quota'],
  [400, { message: 'API key not valid. Please pass a valid API key.' }, 'key'],
  [
    429,
    { message: 'Request too large for gpt-5 on tokens per min (TPM): Limit 30000, Requested 41000.' },
    'context-overflow',
  ],
  [429, googleQuota('GenerateRequestsPerMinutePerProjectPerModel'), 'rate-limit'],
  [429, { message: 'Over the rate limit. Please reduce the length of the messages.' }, 'rate-limit'],
  [400, { message: 'prompt is too long: 213462 tokens > 200000 maximum' }, 'context-overflow'],
  [400, { message: 'Too much.', code: 'context_length_exceeded' }, 'context-overflow'],
  [
    400,
    { message: 'The input token count (1196265) exceeds the maximum number of tokens allowed' },
    'context-overflow',
  ],
  [500, { message: 'the request exceeds the available context size' }, 'context-overflow'],
  [413, { message: 'Request exceeds the maximum size' }, 'context-overflow'],
  [307, { message: 'Moved' }, 'permanent'],
])('status %i with %j is %s', async (status, error, kind) => {
  expect(await refusedWith(status, { error })).toMatchObject({ kind, message: error.message });
});

test('every way of asking for a pause is understood', async () => {
  const pauseOf = async (headers, error = {}) => (await refusedWith(429, { error }, headers)).retryAfterMs;
  expect(await pauseOf({ 'retry-after': '1', 'retry-after-ms': '250' })).toBe(250);
  expect(await pauseOf({ 'retry-after': new Date(Date.now() + 3_600_000).toUTCString() })).toBeGreaterThan(3_000_000);
  expect(await pauseOf({ 'retry-after': new Date(0).toUTCString() })).toBe(0);
  expect(await pauseOf({}, googleQuota('PerMinute'))).toBe(1500);
  expect(await pauseOf({ 'retry-after': 'soon' })).toBeUndefined();
});

test('a huge error page is cut, and an empty one is named', async () => {
  expect((await refusedWith(502, 'x'.repeat(1e6))).message).toHaveLength(1000);
  expect((await refusedWith(503, '')).message).toBe('HTTP 503 Service Unavailable');
});

const overloaded = { type: 'error', error: { type: 'overloaded_error', message: 'Overloaded' } };
const started = [
  { type: 'message_start', message: { usage: { input_tokens: 5 } } },
  { type: 'content_block_start', index: 0, content_block: { type: 'text', text: '' } },
  { type: 'content_block_delta', index: 0, delta: { type: 'text_delta', text: 'Well' } },
];
const failed = (code, message = 'No.') => ({ type: 'error', sequence_number: 0, error: { type: code, code, message } });
const limited = failed('rate_limit_exceeded', 'Rate limit reached. Please try again in 24.5s.');

test.each([
  [
    'anthropic-messages',
    [overloaded],
    { kind: 'unavailable', status: 529, message: 'Overloaded', mayHaveBilled: false },
  ],
  ['anthropic-messages', [...started, overloaded], { mayHaveBilled: true, status: 529, message: 'Overloaded' }],
  ['openai-responses', [failed('context_length_exceeded')], { kind: 'context-overflow', mayHaveBilled: false }],
  ['openai-responses', [failed('insufficient_quota')], { kind: 'quota' }],
  ['openai-responses', [limited], { kind: 'rate-limit', retryAfterMs: 24_500, mayHaveBilled: false }],
  ['openai-completions', [limited], { kind: 'rate-limit', retryAfterMs: 24_500, mayHaveBilled: false }],
  [
    'google-generative-ai',
    [{ error: { code: 503, status: 'UNAVAILABLE', message: 'Busy' } }],
    { kind: 'unavailable', status: 503 },
  ],
  [
    'openai-completions',
    [{ error: { code: 402, message: `Pay, ${API_KEY}` } }],
    { kind: 'quota', message: 'Pay, [redacted]' },
  ],
  ['openai-completions', [chatChunk({ content: 'Wel' }, 'abort')], cut],
  ['openai-completions', [chatChunk({ content: 'Wel' }, '')], cut],
  ['openai-completions', [chatChunk({}, 'content_filter')], { kind: 'permanent', mayHaveBilled: true }],
])('%s: a failure inside the stream is classified (%#)', async (api, stream, expected) => {
  const { model } = await serve((response) => response.end(events(...stream)));
  expect(await failureOf(model(api))).toMatchObject(expected);
});

test("an error that quotes the address does not show a key in the baseUrl's query", async () => {
  const { model } = await serve((response, { url }) => response.writeHead(502).end(`No route: ${url}`));
  const plain = model('openai-completions');
  const provider = { ...plain.provider, baseUrl: `${plain.provider.baseUrl}?code=top+secret%3D%3D&v=12345` };
  expect((await failureOf({ ...plain, provider })).message).toMatch(/\?code=\[redacted\]&v=12345$/);
});
