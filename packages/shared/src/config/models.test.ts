import { expect, test } from 'vitest';
import { priceOf } from '../providers/prices.ts';
import { agentOf, resolveConfig } from './config.ts';
import { findModel } from './models.ts';
import { vendorOf } from './vendors.ts';

const configWith = (providers, env = {}) => resolveConfig({ models: { providers } }, { env, baseDir: '/' });

function modelIn(config, name = undefined) {
  const agent = agentOf(config, 'main');
  return findModel(config, agent, name ?? agent.model.primary);
}

test.each([
  [{ OPENROUTER_API_KEY: 'k' }, 'openrouter'],
  [{ XAI_API_KEY: 'k' }, 'xai'],
  [{ DEEPSEEK_API_KEY: 'k' }, 'deepseek'],
  [{ MISTRAL_API_KEY: 'k' }, 'mistral'],
  [{ GROQ_API_KEY: 'k' }, 'groq'],
  [{ AWS_BEARER_TOKEN_BEDROCK: 'k', AWS_REGION: 'eu-west-1' }, 'amazon-bedrock'],
  [{ GOOGLE_VERTEX_PROJECT: 'p' }, 'google-vertex'],
  [{ GROQ_API_KEY: 'k', ANTHROPIC_API_KEY: 'k' }, 'anthropic'],
])('%o gives a priced default model on %s', async (env, vendor) => {
  const model = modelIn(configWith({}, env));
  expect(vendorOf(model.provider)).toBe(vendor);
  expect((await priceOf(model)).output).toBeGreaterThan(0);
});

test('variables that other programs use, or that are not enough, make no provider', () => {
  const env = { AWS_ACCESS_KEY_ID: 'k', AWS_BEARER_TOKEN_BEDROCK: 'k', GOOGLE_CLOUD_PROJECT: 'p', AZURE_API_KEY: 'k' };
  expect([...configWith({}, env).providers.keys()]).toEqual([]);
});

test.each([
  ['amazon-bedrock', 'region'],
  ['google-vertex', 'project'],
  ['azure', 'baseUrl'],
])('%s needs a %s', (id, setting) => {
  expect(() => configWith({ [id]: {} })).toThrow(`models.providers.${id}.${setting}: is required`);
});

test("a key in the environment goes only to its vendor's servers", () => {
  const keyOf = (id, settings) =>
    configWith({ [id]: settings }, { GROQ_API_KEY: 'groq', AZURE_API_KEY: 'azure' }).providers.get(id).apiKey;
  expect(keyOf('azure', { baseUrl: 'https://mine.openai.azure.com' })).toBe('azure');
  expect(keyOf('azure', { baseUrl: 'https://mine.openai.azure.com.example.com' })).toBeUndefined();
  expect(keyOf('groq', { baseUrl: 'http://api.groq.com/openai/v1' })).toBeUndefined();
  expect(keyOf('groq', { api: 'anthropic-messages' })).toBeUndefined();
});

test.each([
  ['fast', 'openai-completions', 'https://api.groq.com/openai/v1', 'groq'],
  ['groq', 'openai-completions', 'https://gateway.example.com/v1', 'groq'],
  ['deepseek', 'anthropic-messages', 'https://api.deepseek.com/anthropic', undefined],
  ['mistral', 'openai-completions', 'http://gpu:11434/v1', 'ollama'],
  ['local', 'openai-completions', 'http://127.0.0.1:8080/v1', undefined],
  ['private', 'bedrock-converse-stream', 'https://bedrock.example.com', 'amazon-bedrock'],
])('%s with %s at %s is the vendor %s', (id, api, baseUrl, vendor) => {
  expect(vendorOf({ id, api, baseUrl })).toBe(vendor);
});

test('a server that is only named after an open model has no price', async () => {
  const config = configWith({ deepseek: { baseUrl: 'http://127.0.0.1:8000/v1' } });
  expect(await priceOf(modelIn(config, 'deepseek/deepseek-v4-pro'))).toBeUndefined();
});

test.each([
  ['anthropic/claude-sonnet-5-5', { maxTokens: 50_000, maxTools: undefined, input: ['text', 'image', 'pdf'] }],
  ['anthropic/claude-opus-4-1', { maxTokens: 32_000 }],
  ['openai/gpt-6.1-sol', { maxTokens: 64_000, maxTools: 128 }],
  ['openai/gpt-4o', { contextWindow: 128_000, maxTokens: 16_384 }],
  ['ollama/qwen3', { contextWindow: 32_768, maxTokens: 8192 }],
  ['local/unknown', { contextWindow: 128_000, maxTokens: 32_000, maxTools: 128, input: ['text'] }],
  ['local/set', { maxTokens: 100, maxTools: 40, input: ['text', 'image'] }],
])('the limits of %s', (name, limits) => {
  const models = [{ id: 'unknown' }, { id: 'set', maxTokens: 100, maxTools: 40, input: ['text', 'image'] }];
  const local = { api: 'openai-completions', baseUrl: 'http://127.0.0.1:8080/v1', models };
  expect(modelIn(configWith({ anthropic: {}, openai: {}, ollama: {}, local }), name)).toMatchObject(limits);
});
