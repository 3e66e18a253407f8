// What a simulated provider bills for input, against the least that its cache's rules allow. One case waits ten minutes.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as formats from '../providers/formats.ts';
import { CACHE_RULES, PromptCache } from '../providers/prompt-caches.ts';
import { listen } from '../providers/stand-in.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { setUp } from './harness.ts';
import { report } from './measure.ts';

const FIRST_TOKEN_MS = 300;
const WAIT_MS = Number(process.env.WAIT_SECONDS ?? 600) * 1000;
const PROVIDERS = {
  anthropic: { model: 'anthropic/claude-sonnet-5-5', format: formats.claude },
  openai: { model: 'openai/gpt-6.1-sol', format: formats.responses },
};

const words = (tokens, name) => `${name} `.repeat((tokens * 4) / (name.length + 1));
const read = (step) => [tool('read', { path: `page${step % 100}.txt` })];
const twenty = (args) => Array.from({ length: 20 }, (_, n) => spawn(`[child ${n}] ${words(100, 'task')}`, args));

/** `parent` has the calls of each of its steps. A child reads `steps` files of 5 KB, and answers. */
const CASES = {
  'a child of 100 steps': { parent: [[spawn('[child 0]'), yieldTurn()]], steps: 100 },
  'twenty siblings': { parent: [[...twenty(), yieldTurn()]], steps: 5 },
  'twenty forks': { tokens: 90_000, parent: [[...twenty({ context: 'fork' }), yieldTurn()]], steps: 0 },
  'a parent that waits': { tokens: 90_000, parent: [[spawn('[child 0]')], [yieldTurn()]], steps: 0, waits: true },
  'one that reads, then spawns and yields at once': {
    tokens: 90_000,
    parent: [read(0), [spawn('[child 0]'), yieldTurn()]],
    steps: 0,
    waits: true,
  },
  'one that spawns and yields in its first reply': {
    tokens: 90_000,
    parent: [[spawn('[child 0]'), yieldTurn()]],
    steps: 0,
    waits: true,
  },
};

async function measure(name, vendor) {
  const [{ tokens = 100, parent, steps, waits }, { model, format }] = [CASES[name], PROVIDERS[vendor]];
  const cache = new PromptCache(CACHE_RULES[vendor]);
  const [stepsTaken, firstRequests] = [new Map(), []];
  const server = await listen(async (_, raw, response) => {
    const body = JSON.parse(raw);
    const bill = cache.receive(body);
    const child = raw.includes('Your task follows') && raw.match(/\[child \d+\]/g).at(-1);
    const step = stepsTaken.get(child) ?? 0;
    stepsTaken.set(child, step + 1);
    if (child && step === 0) firstRequests.push({ body, billed: bill.billed });
    await sleep(FIRST_TOKEN_MS);
    bill.beginReply();
    const calls = (child ? step < steps && read(step) : parent[step]) || [];
    const answer = format({ thought: words(50, 'hm'), text: words(30, 'so'), calls, inputTokens: bill.tokens }, body);
    if (child && waits) {
      // Comments keep the call from timing out.
      for (const end = Date.now() + WAIT_MS; Date.now() < end; await sleep(5000)) response.write(':\n\n');
    }
    response.end(answer.body);
  });
  const providers = { [vendor]: { baseUrl: `${server.url}/v1`, apiKey: 'none' } };
  await using bench = await setUp(() => {}, { models: { providers }, tools: {} });
  await bench.configure(({ agents }) => Object.assign(agents.defaults, { model }));
  for (let n = 0; n < 100; n++) await writeFile(join(bench.folder, `workspace/page${n}.txt`), words(1250, `line${n}`));
  const brood = await bench.launch();
  // Siblings then start in two processes.
  if (name.startsWith('twenty')) await bench.launch('run-executor');

  const { runId } = await brood.request('/v1/sessions', { message: words(tokens, 'context') });
  let run = { status: 'queued' };
  while (['queued', 'running', 'waiting'].includes(run.status)) run = await brood.request(`/v1/runs/${runId}?wait=60`);
  if (run.status !== 'done') throw new Error(`${name}: the run is ${run.status}: ${run.error}`);
  server.close();

  const together = new PromptCache(CACHE_RULES[vendor]);
  for (const { body } of firstRequests) together.receive(body);
  const firstToTogether = firstRequests.reduce((sum, { billed }) => sum + billed, 0) / together.billed;
  const [billed, least] = [Math.round(cache.billed), Math.round(cache.least)];
  report({ name, vendor, billed, least, ratio: billed / least, ...(firstRequests.length > 1 && { firstToTogether }) });
}

const all = Object.keys(CASES).flatMap((name) => Object.keys(PROVIDERS).map((vendor) => [name, vendor]));
for (const [name, vendor] of all) if (!CASES[name].waits) await measure(name, vendor);
await Promise.all(all.filter(([name]) => CASES[name].waits).map(([name, vendor]) => measure(name, vendor)));
