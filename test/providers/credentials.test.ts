import { rmSync, writeFileSync } from 'node:fs';
import { agentOf, findModel, resolveConfig } from '@brood/shared';
import { expect, onTestFinished, test } from 'vitest';
import { checkProviders } from '../../packages/cli/src/doctor/providers.ts';
import { callModel } from '../../services/run-executor/src/model/call-model.ts';
import { requestTo } from '../../services/run-executor/src/model/testing/servers.ts';
import { AWS_KEY_ID, awsProfile, TOKEN, useCloudCredentials } from './clouds.ts';
import { listen, STAND_INS, sendJson, startStandIn } from './stand-in.ts';

const configWith = (providers) => resolveConfig({ models: { providers } }, { env: {}, baseDir: '/' });

function callerOf(config, name) {
  const model = findModel(config, agentOf(config, 'main'), name);
  return () => callModel(requestTo(model));
}

/** A server that refuses everything, and is also every cloud's token endpoint. */
async function startRefusing() {
  const requests = [];
  const server = await listen(({ url, headers }, _raw, response) => {
    requests.push({ url, headers });
    sendJson(response, url === '/token' || url.startsWith('/token?') ? 400 : 401, { error: 'invalid_grant' });
  });
  onTestFinished(server.close);
  return { url: server.url, requests, variables: useCloudCredentials(`${server.url}/token`) };
}

test.each([
  ['Claude on Bedrock', 'AWS'],
  ['Gemini on Vertex', 'Google Cloud'],
  ['Azure', 'Azure'],
])('%s with no credentials to be had counts as a rejected key, and doctor says so', async (name, cloud) => {
  rmSync((await startRefusing()).variables.AWS_SHARED_CREDENTIALS_FILE);
  const config = configWith((await startStandIn(STAND_INS[name], () => ({}))).providers);
  const message = expect.stringContaining(`No ${cloud} credentials`);

  await expect(callerOf(config, STAND_INS[name].model)()).rejects.toMatchObject({ kind: 'key', message });
  expect(await checkProviders(config)).toMatchObject([{ status: 'fail', detail: message }]);
});

test('AWS keys that replace rejected ones are used, and no error holds the session token', async () => {
  const file = (await startRefusing()).variables.AWS_SHARED_CREDENTIALS_FILE;
  writeFileSync(file, awsProfile('EXPIRED'));
  const bedrock = STAND_INS['Claude on Bedrock'];
  const call = callerOf(configWith((await startStandIn(bedrock, () => ({}))).providers), bedrock.model);

  const { kind, message } = await call().catch((error) => error);
  expect([kind, message]).toEqual(['key', expect.stringContaining('"x-amz-security-token":"[redacted]"')]);
  expect(message).not.toContain(TOKEN);

  writeFileSync(file, awsProfile(AWS_KEY_ID));
  expect((await call()).parts).toContainEqual({ type: 'text', text: 'Working.' });
});

test.each([
  [
    'amazon-bedrock/anthropic.claude-sonnet-4-6',
    '/model/anthropic.claude-sonnet-4-6/invoke-with-response-stream',
    { authorization: 'Bearer my-key' },
  ],
  [
    'google-vertex/gemini-3.8-flash',
    '/publishers/google/models/gemini-3.8-flash:streamGenerateContent?alt=sse',
    { 'x-goog-api-key': 'my-key' },
  ],
  ['azure/my-deployment', '/openai/v1/responses', { 'api-key': 'my-key' }],
])('%s takes a key in place of cloud credentials', async (name, url, headers) => {
  const server = await startRefusing();
  const config = configWith({ [name.split('/')[0]]: { baseUrl: server.url, apiKey: 'my-key', region: 'us' } });
  await expect(callerOf(config, name)()).rejects.toMatchObject({ kind: 'key' });
  expect(server.requests).toMatchObject([{ url, headers }]);
});

test.each([
  ['groq', '/models', { authorization: 'Bearer my-key' }],
  ['openrouter', '/key', { authorization: 'Bearer my-key' }],
  ['azure', '/openai/v1/models', { 'api-key': 'my-key' }],
  ['ollama', '/v1/models', {}],
])('doctor tries the key of %s at %s', async (id, url, headers) => {
  const server = await startRefusing();
  const findings = await checkProviders(configWith({ [id]: { baseUrl: server.url, apiKey: 'my-key' } }));
  expect(findings).toMatchObject([{ status: 'fail', detail: expect.stringContaining('refuses the key') }]);
  expect(server.requests).toMatchObject([{ url, headers }]);
});
