// The CPU that one streamed reply costs on each API, against the SDK alone, and how soon a watcher sees its text.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { request } from 'undici';
import { callModel } from '../../services/run-executor/src/model/call-model.ts';
import { apiAt } from '../support/api.ts';
import { setUp, TOKEN } from './harness.ts';
import { median, repeat, report } from './measure.ts';

const [EVENTS, WRITES, CALLS] = [Number(process.env.EVENTS ?? 1000), 20, 200];
const TEXT = 'word '.repeat(EVENTS);
const REPLIES = {
  text: { content: TEXT },
  thinking: { reasoning: TEXT, content: 'Done' },
  arguments: { toolCalls: [{ name: 'write', arguments: JSON.stringify({ content: TEXT }) }] },
};
const APIS = {
  'openai-completions': ['qwen3', '@ai-sdk/openai-compatible', 'createOpenAICompatible'],
  'openai-responses': ['gpt-5.5', '@ai-sdk/openai', 'createOpenAI'],
  'anthropic-messages': ['claude-sonnet-4-6', '@ai-sdk/anthropic', 'createAnthropic'],
  'google-generative-ai': ['gemini-3.5-flash', '@ai-sdk/google', 'createGoogle'],
};

/** Has aimock write the reply once, five characters to an event, and then replays it. */
async function serveReply(response) {
  const { LLMock } = await import('@copilotkit/aimock');
  const mock = new LLMock({ port: 0, host: '127.0.0.1', chunkSize: 5 });
  await mock.addFixture({ match: { predicate: () => true }, response }).start();
  let recorded = '';
  const server = createServer(async (incoming, outgoing) => {
    recorded ||= await (await request(mock.url + incoming.url, { method: 'POST', body: incoming })).body.text();
    const size = Math.ceil(recorded.length / WRITES);
    for (let at = 0; at < recorded.length; at += size, await sleep(1)) outgoing.write(recorded.slice(at, at + size));
    outgoing.end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  parentPort.postMessage(`http://127.0.0.1:${server.address().port}`);
}

async function cpuMsPerCall(call) {
  await call();
  await repeat(CALLS / 4, 20, call);
  const before = process.threadCpuUsage();
  await repeat(CALLS, 20, call);
  const { user, system } = process.threadCpuUsage(before);
  return (user + system) / 1000 / CALLS;
}

async function plainFetch(url, init) {
  return new Response(ReadableStream.from((await request(url, init)).body));
}

async function compare(api, kind) {
  const [id, library, create] = APIS[api];
  const server = new Worker(import.meta.filename, { workerData: REPLIES[kind] });
  const [origin] = await once(server, 'message');
  const baseUrl = `${origin}/${api === 'google-generative-ai' ? 'v1beta' : 'v1'}`;
  const provider = { id: 'bench', api, baseUrl, apiKey: 'none', idleTimeoutSeconds: 30 };
  const model = { ref: `bench/${id}`, id, provider, cost: { input: 1, output: 1 } };
  const asked = { model, system: '', tools: [], messages: [{ role: 'user', text: 'Hello' }], maxOutputTokens: 8000 };
  const broodMs = await cpuMsPerCall(() => callModel({ ...asked, signal: new AbortController().signal, onHeld() {} }));

  const sdk = (await import(library))[create]({ name: 'bench', baseURL: baseUrl, apiKey: 'none', fetch: plainFetch })(
    id,
  );
  const sdkMs = await cpuMsPerCall(async () => {
    const { stream } = await sdk.doStream({ prompt: [{ role: 'user', content: [{ type: 'text', text: 'Hello' }] }] });
    for await (const event of stream) if (event.type === 'error') throw event.error;
  });
  await server.terminate();
  report({ api, kind, broodMs, sdkMs, timesLess: sdkMs / broodMs });
}

/** From a word's leaving the model until a client has it over HTTP, with this many replies streaming at once. */
async function watch(replies) {
  await using stand = await setUp(async (call) => {
    for (let word = 0; word < 200; word++, await sleep(10)) call.stream(`${performance.now().toFixed(1)} `);
    call.reply();
  });
  const brood = await stand.launch();
  await brood.ask('Warm up');
  // Code that is loaded late, such as that for the history database, holds up every reply once.
  await sleep(3000);
  const delays = [];
  await repeat(replies, replies, async () => {
    const { sessionKey } = await brood.request('/v1/sessions', {});
    const stream = await apiAt(brood.url, TOKEN).events(sessionKey);
    await brood.request(`/v1/sessions/${sessionKey}/messages`, { message: 'Go' });
    const timed = new Set();
    await stream.until((event) => {
      if (event.type === 'delta' && !timed.has(event)) delays.push(performance.now() - Number.parseFloat(event.text));
      timed.add(event);
      return event.run?.status === 'done';
    });
    stream.close();
  });
  report({ watchedReplies: replies, oldestWordMs: { median: median(delays), max: Math.max(...delays) } });
}

if (isMainThread) {
  for (const api of Object.keys(APIS)) for (const kind of Object.keys(REPLIES)) await compare(api, kind);
  for (const replies of [1, 20]) await watch(replies);
} else {
  await serveReply(workerData);
}
