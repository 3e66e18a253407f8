// An HTTP server for each provider, which speaks its format and refuses what it refuses.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { AWS_KEY_ID, TOKEN, tokenAnswer } from './clouds.ts';
import * as formats from './formats.ts';
import * as rules from './rules.ts';

const KEY = 'stand-in-key';

const bearer = { settings: { apiKey: KEY }, isSigned: ({ authorization }) => authorization === `Bearer ${KEY}` };
const keyIn = (name) => ({ settings: { apiKey: KEY }, isSigned: (headers) => headers[name] === KEY });
const noKey = { isSigned: (headers) => !('authorization' in headers) };
const token = (settings) => ({ settings, isSigned: ({ authorization }) => authorization === `Bearer ${TOKEN}` });
const aws = {
  settings: { region: 'eu-west-1' },
  isSigned: (headers) =>
    new RegExp(`^AWS4-HMAC-SHA256 Credential=${AWS_KEY_ID}/\\d+/eu-west-1/bedrock/`).test(headers.authorization) &&
    headers['x-amz-security-token'] === TOKEN,
};
const VERTEX = '/v1/projects/mine/locations/global/publishers';

const inReasoning = formats.chat((reasoning) => ({ reasoning }));
const inReasoningContent = formats.chat((reasoning_content) => ({ reasoning_content }));
const inContent = formats.chat(
  (thought) => ({ content: [{ type: 'thinking', thinking: [{ type: 'text', text: thought }] }] }),
  formats.shortId,
);
const inDetails = formats.chat((thought) => ({
  reasoning: thought,
  reasoning_details: [{ type: 'reasoning.text', text: thought, signature: 'signed', format: 'anthropic-claude-v1' }],
}));

const CHAT = '/v1/chat/completions';

/** `model` is as Brood names it. `thinksAloud: false` is for those whose replies hold no thinking to send back. */
export const STAND_INS = {
  Anthropic: {
    model: 'anthropic/claude-sonnet-5-5',
    path: '/v1/messages',
    access: keyIn('x-api-key'),
    format: formats.claude,
    rules: [...rules.CLAUDE, rules.outputLimit(128_000)],
  },
  Mistral: {
    model: 'mistral/mistral-medium-latest',
    path: CHAT,
    access: bearer,
    format: inContent,
    rules: rules.MISTRAL,
  },
  OpenAI: {
    model: 'openai/gpt-6.1-sol',
    path: '/v1/responses',
    access: bearer,
    format: formats.responses,
    rules: [...rules.RESPONSES, rules.outputLimit(128_000)],
  },
  DeepSeek: {
    model: 'deepseek/deepseek-flash',
    path: CHAT,
    access: bearer,
    format: inReasoningContent,
    rules: rules.DEEPSEEK,
  },
  Groq: {
    model: 'groq/openai/gpt-oss-120b',
    path: CHAT,
    access: bearer,
    format: inReasoning,
    rules: [...rules.GROQ, rules.outputLimit(65_536)],
  },
  Gemini: {
    model: 'google/gemini-3.8-flash',
    path: '/v1/models/gemini-3.8-flash:streamGenerateContent?alt=sse',
    access: keyIn('x-goog-api-key'),
    format: formats.gemini,
    rules: [...rules.GEMINI, rules.outputLimit(65_536)],
  },
  OpenRouter: {
    model: 'openrouter/anthropic/claude-sonnet-5.5',
    path: CHAT,
    access: bearer,
    format: inDetails,
    rules: [rules.outputLimit(128_000)],
  },
  xAI: {
    model: 'xai/grok-4.5',
    path: '/v1/responses',
    access: bearer,
    format: formats.responses,
    rules: [rules.noInlinePdfs('@ai-sdk/xai, responses/convert-to-xai-responses-input.ts')],
  },
  'Claude on Bedrock': {
    model: 'amazon-bedrock/global.anthropic.claude-sonnet-5-5',
    path: '/v1/model/global.anthropic.claude-sonnet-5-5/invoke-with-response-stream',
    access: aws,
    format: formats.claudeOnBedrock,
    rules: [...rules.CLAUDE_ON_BEDROCK, rules.outputLimit(128_000)],
  },
  'Gemini on Vertex': {
    model: 'google-vertex/gemini-3.8-flash',
    path: `${VERTEX}/google/models/gemini-3.8-flash:streamGenerateContent?alt=sse`,
    access: token({ project: 'mine' }),
    format: formats.gemini,
    rules: [...rules.GEMINI, rules.outputLimit(65_536)],
  },
  'Nova on Bedrock': {
    model: 'amazon-bedrock/amazon.nova-pro-v1:0',
    path: '/v1/model/amazon.nova-pro-v1%3A0/converse-stream',
    access: aws,
    format: formats.converse,
    rules: [...rules.CONVERSE, rules.outputLimit(8192)],
    thinksAloud: false,
  },
  'Claude on Vertex': {
    model: 'google-vertex/claude-sonnet-5-5',
    path: `${VERTEX}/anthropic/models/claude-sonnet-5-5:streamRawPredict`,
    access: token({ project: 'mine' }),
    format: formats.claude,
    rules: [...rules.CLAUDE, rules.outputLimit(128_000)],
  },
  Azure: {
    model: 'azure/gpt-5.5',
    path: '/v1/responses',
    access: token(),
    format: formats.responses,
    rules: [...rules.RESPONSES, rules.fileLimit(50, 'Azure/azure-rest-api-specs#46145'), rules.outputLimit(128_000)],
  },
  Ollama: {
    model: 'ollama/qwen3',
    path: '/api/chat',
    access: { ...noKey, settings: { api: 'openai-completions' } },
    format: formats.ollama,
    rules: rules.OLLAMA,
  },
  "OpenAI's chat completions": {
    model: 'openai/gpt-5.5',
    path: CHAT,
    access: { ...bearer, settings: { ...bearer.settings, api: 'openai-completions' } },
    format: formats.chat(() => ({})),
    rules: [...rules.OPENAI_CHAT, rules.outputLimit(128_000)],
    thinksAloud: false,
  },
  'a strict server of no known vendor': {
    model: 'local/gpt-oss-120b',
    path: CHAT,
    access: { ...noKey, settings: { api: 'openai-completions' } },
    format: inReasoning,
    rules: [...rules.STRICT_CHAT, rules.outputLimit(40_960)],
  },
};

/** A loopback server. It is closed with `close`. */
export async function listen(answer) {
  const server = createServer(async (request, response) => answer(request, await text(request), response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { url: `http://127.0.0.1:${server.address().port}`, close: () => server.close().closeAllConnections() };
}

export const sendJson = (response, status, body) =>
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));

export const startTokenServer = () => listen((_request, _raw, response) => sendJson(response, 200, tokenAnswer()));

/** `script` gives the reply to a request's text, or nothing if the provider is to be down. */
export async function startStandIn({ model, path, access, format, rules }, script) {
  const accepted = [];
  const refusals = [];
  const server = await listen(({ url, headers }, raw, response) => {
    if (url === '/api/show') return sendJson(response, 200, { capabilities: ['completion', 'tools', 'thinking'] });
    const refuse = (status, message) => {
      refusals.push(message);
      sendJson(response, status, { error: { message } });
    };
    if (url !== path) return refuse(404, `There is no ${url}`);
    if (!access.isSigned(headers)) return refuse(401, `The credentials are wrong: ${JSON.stringify(headers)}`);
    const body = JSON.parse(raw);
    const broken = rules.find(({ isBrokenBy }) => isBrokenBy(body, headers));
    if (broken) return refuse(400, `${broken.message} (${broken.source})`);
    const reply = script(raw);
    if (!reply) return response.writeHead(503, { 'retry-after': '3600' }).end();
    accepted.push(raw);
    const answer = format({ thought: 'Hm', text: 'Working.', calls: [], inputTokens: 100, ...reply }, body);
    response.writeHead(200, { 'content-type': answer.type }).end(answer.body);
  });
  onTestFinished(server.close);
  return {
    providers: { [model.split('/')[0]]: { baseUrl: `${server.url}/v1`, ...access.settings } },
    accepted,
    refusals,
  };
}
