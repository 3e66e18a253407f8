// A quiet tenant's small run, alone and beside a neighbour who takes all that it can, under the default limits.
// `npm run bench -- tenants [NAME…]`. Each neighbour gets a new Brood.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Pool } from 'undici';
import { tool } from '../support/model.ts';
import { setUp } from './harness.ts';
import { median, msOf, report } from './measure.ts';

const SAMPLE_MS = 3000;
const PAUSE_MS = 30;
/** A run that takes longer is counted as taking this long. */
const GIVE_UP_SECONDS = 5;
const SLOTS = 2500;
const SPINNERS = 4 * availableParallelism();

/** How many of its model calls or commands must be under way before the quiet tenant is timed. */
const NEIGHBOURS = {
  spawnsOverHttp: { path: '/v1/spawns', task: 'Noise', atOnce: 256, calls: 300 },
  sessionsOverHttp: { path: '/v1/sessions', task: 'Noise', atOnce: 256, calls: 300 },
  spawnsOnQueue: { task: 'Noise', count: 20_000, calls: 300 },
  largeTasks: { path: '/v1/spawns', task: 'Noise', bytes: 4_000_000, atOnce: 16, calls: 3 },
  longCalls: { path: '/v1/spawns', task: 'Hang', count: SLOTS + 200, atOnce: 64, calls: SLOTS },
  commands: { path: '/v1/spawns', task: 'Spin', count: SPINNERS, atOnce: 4, calls: SPINNERS, settleMs: 500 },
};

async function beside(name, neighbour) {
  let calls = 0;
  const busy = Promise.withResolvers();
  const answer = (call) => {
    const task = call.task.slice(0, 5);
    if (task === 'Quiet') return call.reply('Done');
    if (++calls === neighbour.calls) busy.resolve();
    if (task === 'Spin') call.reply(tool('exec', { command: 'timeout 30 sh -c "while :; do :; done"' }));
    else if (task !== 'Hang') call.reply('Done');
  };
  await using stand = await setUp(answer, { tools: { allow: ['read', 'exec'] } });
  const brood = await stand.launch();
  const tokenOf = async (name) => (await brood.request('/v1/tokens', { name })).token;
  const [quiet, noisy] = [await tokenOf('quiet'), await tokenOf('noisy')];

  const pool = new Pool(brood.url);
  const headers = { authorization: `Bearer ${quiet}` };
  const ask = async (method, path, body = undefined) =>
    (await pool.request({ method, path, headers, body })).body.json();
  async function roundTrip() {
    const { runId, error } = await ask('POST', '/v1/spawns', '{"task":"Quiet"}');
    const run = await ask('GET', `/v1/runs/${runId}?wait=${GIVE_UP_SECONDS}`);
    if (error ?? run.error) throw new Error(error ?? run.error);
  }
  async function sample(forMs) {
    const times = [];
    for (const until = performance.now() + forMs; performance.now() < until; await sleep(PAUSE_MS))
      times.push(await msOf(roundTrip));
    return times;
  }
  for (let warmUp = 0; warmUp < 30; warmUp++) await roundTrip();
  const aloneMs = median(await sample(SAMPLE_MS / 3));

  const settings = { ...neighbour, url: brood.url, token: noisy, redisUrl: stand.redisUrl };
  const sender = fork(join(import.meta.dirname, 'noisy-tenant.ts'), [JSON.stringify(settings)]);
  const exited = once(sender, 'exit');
  try {
    await Promise.race([busy.promise, exited.then(() => Promise.reject(new Error('the neighbour has failed')))]);
    await sleep(neighbour.settleMs ?? 0);
    const [callsBefore, startedAt] = [calls, performance.now()];
    const times = await sample(SAMPLE_MS);
    report({
      benchmark: 'tenants',
      beside: name,
      aloneMs,
      medianMs: median(times),
      slowestMs: Math.max(...times),
      ratio: median(times) / aloneMs,
      neighbourRunsPerSecond: ((calls - callsBefore) * 1000) / (performance.now() - startedAt),
    });
  } finally {
    sender.kill();
    await Promise.all([exited, pool.destroy()]);
  }
}

const chosen = process.argv.slice(2);
for (const [name, neighbour] of Object.entries(NEIGHBOURS))
  if (chosen.length === 0 || chosen.includes(name)) await beside(name, neighbour);
