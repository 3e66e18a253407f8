import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import type { Model, Provider, ProviderApi } from '@brood/shared';
import { type Fixture, LLMock } from '@copilotkit/aimock';
import { request } from 'undici';
import { onTestFinished } from 'vitest';
import type { ModelRequest } from '../types.ts';

export const API_KEY = 'sk-test-0123456789';

const MODEL_IDS: Partial<Record<ProviderApi, string>> = {
  'openai-completions': 'qwen3',
  'openai-responses': 'gpt-5.5',
  'anthropic-messages': 'claude-sonnet-4-6',
  'google-generative-ai': 'gemini-3.5-flash',
};
export const APIS = Object.keys(MODEL_IDS) as ProviderApi[];

interface Received {
  url: string;
  headers: IncomingHttpHeaders;
  raw: string;
  body: unknown;
}

/** A loopback server that keeps each request as it arrived. It lives as long as the test. */
export async function serve(answer: (response: ServerResponse, received: Received) => unknown) {
  const received: Received[] = [];
  const server = createServer(async (incoming, response) => {
    const raw = await text(incoming);
    const entry = { url: incoming.url ?? '', headers: incoming.headers, raw, body: JSON.parse(raw) };
    received.push(entry);
    answer(response, entry);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close().closeAllConnections();
  });
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const model = (api: ProviderApi, id = MODEL_IDS[api] ?? 'model', settings: Partial<Provider> = {}): Model => {
    const baseUrl = `${origin}/${api === 'google-generative-ai' ? 'v1beta' : 'v1'}`;
    const provider = { id: 'test', api, baseUrl, apiKey: API_KEY, idleTimeoutSeconds: 30, ...settings };
    return { ref: `${provider.id}/${id}`, id, provider, contextWindow: 200_000, maxTokens: 8000, input: ['text'] };
  };
  return { server, received, model };
}

/** aimock behind `serve`, because its own journal holds requests only after translating them. */
export async function serveMock(
  fixture: Omit<Fixture, 'match'>,
  relay?: (stream: string, response: ServerResponse) => unknown,
) {
  const mock = new LLMock({ port: 0, host: '127.0.0.1', chunkSize: 5 });
  await mock.addFixture({ match: { predicate: () => true }, ...fixture }).start();
  onTestFinished(() => mock.stop());
  return serve(async (response, { url, raw }) => {
    const { statusCode, headers, body } = await request(mock.url + url, { method: 'POST', body: raw, reset: true });
    response.writeHead(statusCode, headers);
    if (relay) relay(await body.text(), response);
    else body.on('error', () => response.destroy()).pipe(response);
  });
}

export function requestTo(model: Model, changes: Partial<ModelRequest> = {}): ModelRequest {
  const parameters = { type: 'object', properties: { path: { type: 'string' } } };
  return {
    model,
    system: 'Be brief.',
    tools: [{ name: 'read', description: 'Reads a file.', parameters }],
    messages: [{ role: 'user', text: 'Hello' }],
    maxOutputTokens: 8000,
    signal: new AbortController().signal,
    ...changes,
  };
}

export const events = (...values: unknown[]): string =>
  values.map((value) => `data: ${JSON.stringify(value)}\n\n`).join('');

export const chatChunk = (delta: object, finish_reason?: string) => ({ choices: [{ delta, finish_reason }] });
