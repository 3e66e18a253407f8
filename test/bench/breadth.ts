// Every interface, on a small task and a large one: `npm run bench -- breadth`.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { Brood } from '@brood/client';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { Queue, Worker } from 'bullmq';
import { apiAt } from '../support/api.ts';
import { spawn, yieldTurn } from '../support/model.ts';
import { openTerminal } from '../support/terminal.ts';
import { BIN, setUp, TOKEN } from './harness.ts';
import { median, msOf, repeat, report } from './measure.ts';

const TASKS = { small: 'Say hello.', large: 'Summarise this. '.repeat(6250) };
const AT_ONCE = 32;
const WATCHERS = 200;
const WATCHED_CHILDREN = 100;

await using stand = await setUp((call) => {
  if (call.task !== 'Fan out' || call.step > 0) call.reply('Done');
  else call.reply(...Array.from({ length: WATCHED_CHILDREN }, () => spawn('Leaf')), yieldTurn());
});
const node = (...words) =>
  promisify(execFile)(process.execPath, words, { env: { ...stand.env, BROOD_URL: brood.url } });

async function medianMs(count, work) {
  const times = [];
  await repeat(count, 1, async () => times.push(await msOf(work)));
  return median(times);
}

const brood = await stand.launch();
const connection = stand.redis;
const awaited = new Map();
const spawns = new Queue('brood-spawn', { connection });
const results = new Worker('results', async ({ data }) => awaited.get(data.idempotencyKey)(), {
  connection,
  concurrency: AT_ONCE,
});
const [overHttp, overRedis] = [new Brood({ url: brood.url, token: TOKEN }), new Brood({ redis: stand.redisUrl })];
const mcp = new Client({ name: 'bench', version: '1' });
await mcp.connect(
  new StreamableHTTPClientTransport(new URL('/mcp', brood.url), {
    requestInit: { headers: { authorization: `Bearer ${TOKEN}` } },
  }),
);
const callMcp = async (name, args) => JSON.parse((await mcp.callTool({ name, arguments: args })).content[0].text);

/** Each takes a task from its spawn to its result. */
const INTERFACES = {
  http: async (task) => brood.finish(await brood.request('/v1/spawns', { task })),
  queue: (task) =>
    new Promise((delivered) => {
      const jobId = `task-${awaited.size}`;
      awaited.set(jobId, delivered);
      spawns.add('spawn', { task, deliverTo: { queue: 'results' } }, { jobId });
    }),
  mcp: async (task) =>
    callMcp('subagents', { action: 'wait', runIds: [(await callMcp('sessions_spawn', { task })).runId] }),
  'client over HTTP': (task) => overHttp.run({ task }),
  'client over Redis': (task) => overRedis.run({ task }),
};

await repeat(2000, AT_ONCE, () => INTERFACES.http(TASKS.small));
for (const [name, send] of Object.entries(INTERFACES)) {
  for (const [size, task] of Object.entries(TASKS)) {
    const count = size === 'small' ? 1000 : 200;
    const perSecond = (count * 1000) / (await msOf(() => repeat(count, AT_ONCE, () => send(task))));
    report({ interface: name, size, oneMs: await medianMs(31, () => send(task)), perSecond });
  }
}
for (const [size, task] of Object.entries(TASKS))
  report({ interface: 'brood run', size, oneMs: await medianMs(5, () => node(BIN, 'run', task)) });

async function fanOutMs(watchers) {
  const { sessionKey } = await brood.request('/v1/sessions', {});
  const streams = await Promise.all(Array.from({ length: watchers }, () => apiAt(brood.url, TOKEN).events(sessionKey)));
  const ms = await msOf(async () => {
    const sent = await brood.request(`/v1/sessions/${sessionKey}/messages`, { message: 'Fan out' });
    const ended = ({ runId, run }) => runId === sent.runId && run?.status === 'done';
    await Promise.all([brood.finish(sent), ...streams.map((stream) => stream.until(ended))]);
  });
  for (const stream of streams) stream.close();
  return { ms, events: streams.reduce((sum, { seen }) => sum + seen.length, 0) };
}
for (const watchers of [0, 1, WATCHERS])
  report({ interface: 'events', children: WATCHED_CHILDREN, watchers, ...(await fanOutMs(watchers)) });

const [bareMs, helpMs] = [await medianMs(11, () => node('-e', '')), await medianMs(11, () => node(BIN, '--help'))];
report({ interface: 'brood --help', helpMs, bareNodeMs: bareMs, ratio: helpMs / bareMs });

/** From opening a terminal until it shows the text. */
async function shownMs(words, text) {
  const times = [];
  await repeat(11, 1, async () => {
    const began = performance.now();
    const terminal = await openTerminal([process.execPath, ...words], { env: { ...stand.env, BROOD_URL: brood.url } });
    await terminal.shows(text);
    times.push(performance.now() - began);
    await terminal.close();
  });
  return median(times);
}
const [promptMs, printMs] = [await shownMs([BIN, 'chat'], '/help'), await shownMs(['-p', '6 * 7'], '42')];
report({ interface: 'brood chat', promptMs, bareNodeMs: printMs, ratio: promptMs / printMs });

const readyMs = [];
await repeat(5, 1, async () => {
  const began = performance.now();
  const { child } = await stand.launch();
  readyMs.push(performance.now() - began);
  // What it loads once it is ready would slow the next start.
  child.kill();
  await once(child, 'exit');
});
report({ interface: 'brood up', readyMs: median(readyMs) });

await Promise.all([mcp.close(), results.close(), spawns.close(), overHttp.close(), overRedis.close()]);
