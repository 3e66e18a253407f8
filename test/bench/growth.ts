// Does anything grow with the number of runs? Usage: npm run bench -- growth [RUNS]
//
// Runs `brood up` under the default retention and archiving. Each round is five runs: a root session made over HTTP, its three
// children, and a spawn from the queue whose result goes to another queue.
import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue, Worker } from 'bullmq';
import { spawn, yieldTurn } from '../support/model.ts';
import { setUp } from './harness.ts';
import { median } from './measure.ts';

const RUNS = Number(process.argv[2] ?? 200_000);
const RUNS_PER_ROUND = 5;
const ROUNDS_AT_ONCE = 16;
const SAMPLES = 200;
const ROWS = 10;
/** How far the last quarter may lie above the second. The first is when caches and capped lists fill. */
const ALLOWED_GROWTH = 1.15;
const MAX_BYTES_PER_RUN = 300;
/** Keys that BullMQ caps at a count, or that expire within a minute. */
const BOUNDED = /^bull:|^\{brood\}:(bull|answer):/;

await using stand = await setUp((call) => {
  if (call.task === 'Lead' && call.step === 0) call.reply(spawn('A'), spawn('B'), spawn('C'), yieldTurn());
  else call.reply('An answer. '.repeat(20));
});
const { redis } = stand;
const brood = await stand.launch();

const awaited = new Map();
const spawns = new Queue('brood-spawn', { connection: redis });
const results = new Worker('results', async ({ data }) => awaited.get(data.idempotencyKey)?.(data), {
  connection: redis,
  removeOnComplete: { count: 0 },
  concurrency: ROUNDS_AT_ONCE,
});

async function overTheQueue(jobId) {
  const result = new Promise((resolve) => awaited.set(jobId, resolve));
  await spawns.add('spawn', { task: 'Alone', deliverTo: { queue: 'results' } }, { jobId });
  return result.finally(() => awaited.delete(jobId));
}

async function sample() {
  const numberIn = (text, name) => Number(new RegExp(`^${name}[: ]\\s*([\\d.]+)`, 'm').exec(text)[1]);
  const [info, status] = await Promise.all([redis.info(), readFile(`/proc/${brood.pid}/status`, 'utf8')]);
  return {
    'Redis MB': numberIn(info, 'used_memory') / 1e6,
    'Redis keys': await redis.dbsize(),
    'Runs in Redis': await redis.zcard('{brood}:runs:all'),
    'Redis clients': numberIn(info, 'connected_clients'),
    'Brood RSS MB': numberIn(status, 'VmRSS') / 1e3,
    'Brood open files': (await readdir(`/proc/${brood.pid}/fd`)).length,
  };
}

function medians(samples) {
  const medianOf = (name) => median(samples.map((one) => one[name]));
  return Object.fromEntries(Object.keys(samples[0]).map((name) => [name, Math.round(medianOf(name) * 10) / 10]));
}

/** What all the runs have left for good, once the last has moved. */
async function lastingBytes() {
  while (await redis.exists('{brood}:runs:all', '{brood}:sessions:all', '{brood}:moves', '{brood}:moving'))
    await sleep(100);
  const keys = await redis.keys('*');
  const isLasting = async (key) =>
    !BOUNDED.test(key) || (key.includes(':answer:') && (await redis.pttl(key)) > 120_000);
  const sizes = await Promise.all(
    keys.map(async (key) => ((await isLasting(key)) ? redis.memory('USAGE', key, 'SAMPLES', 0) : 0)),
  );
  return sizes.reduce((sum, size) => sum + size, 0);
}

async function measure() {
  const rounds = Math.ceil(RUNS / RUNS_PER_ROUND);
  const samples = [];
  const startedAt = performance.now();
  let [started, finished] = [0, 0];
  const work = async () => {
    while (started < rounds) {
      for (const run of await Promise.all([brood.ask('Lead'), overTheQueue(`round-${started++}`)]))
        if (run.status !== 'done') throw new Error(`a run did not finish: ${JSON.stringify(run)}`);
      const runs = ++finished * RUNS_PER_ROUND;
      if (finished % Math.ceil(rounds / SAMPLES) !== 0) continue;
      samples.push(await sample());
      if (samples.length % (SAMPLES / ROWS) === 0)
        console.log(runs, JSON.stringify(medians(samples.slice(-SAMPLES / ROWS))));
    }
  };
  await Promise.all(Array.from({ length: ROUNDS_AT_ONCE }, work));
  console.log(`${finished * RUNS_PER_ROUND} runs in ${Math.round((performance.now() - startedAt) / 1000)} s`);

  const quarter = Math.floor(samples.length / 4);
  const [second, last] = [medians(samples.slice(quarter, 2 * quarter)), medians(samples.slice(-quarter))];
  console.table({ 'second quarter': second, 'last quarter': last });
  const grown = Object.keys(last).filter((name) => last[name] > second[name] * ALLOWED_GROWTH);
  console.log(grown.length === 0 ? 'Flat.' : `Grew: ${grown.join(', ')}.`);
  const runs = finished * RUNS_PER_ROUND;
  const bytesPerRun = (await lastingBytes()) / runs;
  const { size } = await stat(join(stand.env.BROOD_DATA_DIR, 'history.db'));
  console.log(`A run leaves ${bytesPerRun.toFixed(1)} bytes in Redis, and ${Math.round(size / runs)} in SQLite.`);
  return grown.length === 0 && bytesPerRun < MAX_BYTES_PER_RUN;
}

process.exitCode = (await measure()) ? 0 : 1;
await Promise.all([results.close(true), spawns.close()]);
