// What a fork stores, and how collectors scale. Run as `npm run bench -- contract`; needs `redis-server`.
import assert from 'node:assert/strict';
import { contextTokens } from '@brood/shared';
import { Redis } from 'ioredis';
import { apiAt } from '../support/api.ts';
import { type ModelCall, spawn, tool } from '../support/model.ts';
import { TOKEN } from './harness.ts';
import { runInProcess } from './in-process.ts';
import { msOf, report } from './measure.ts';

const ROUNDS = 5;
const MAX_COLLECTOR_RATIO = 12;
/** For a transcript 45 times as long. Redis rounds each allocation up, so the sizes need not be equal. */
const MAX_FORK_RATIO = 1.05;
/** With its answer, 2,000 tokens. */
const MESSAGE = 'word '.repeat(1593);

/** `Collect N` spawns that many collectors, waits for all, and answers how many it got. */
function collect(call: ModelCall) {
  const count = Number(call.task.split(' ')[1]);
  if (call.step === 0) return Array.from({ length: count }, () => spawn('Job', { collect: true }));
  const ids = call.toolResults.map(({ runId }) => runId);
  if (call.step === 1) return [tool('agents_wait', { ids, until: 'all', timeoutSeconds: 600 })];
  return [String(call.toolResults[0].completed.filter(({ result }) => result === 'Done').length)];
}

let lastCall: ModelCall;
await using stand = await runInProcess(
  (call) => {
    lastCall = call;
    call.reply(...(call.task.startsWith('Collect') ? collect(call) : ['Done']));
  },
  { tools: { swarm: { maxChildrenPerGroup: 1000, maxTotalPerGroup: 1000 } } },
);
const { brood } = stand;
const redis = new Redis(stand.redisUrl);
const api = apiAt(brood.url, TOKEN);

async function finish({ runId }) {
  const run = await api.ended(runId);
  assert.equal(run.status, 'done', run.error);
  return run;
}

function judge(figures) {
  report(figures);
  if (!figures.ok) process.exitCode = 1;
}

/** The memory of the keys that a fork adds to Redis, from its spawn to its answer. */
async function forkAfter(turns) {
  const { sessionKey } = await api.start();
  for (let turn = 0; turn < turns; turn++) await finish(await api.send(sessionKey, MESSAGE));
  const { records, transcripts } = brood.store;
  const transcriptTokens = contextTokens(await transcripts.read(await records.session(sessionKey), 0));
  const before = new Set(await redis.keys('*'));
  const receipt = await api.spawn('Go on', { context: 'fork', requesterSessionKey: sessionKey, collect: true });
  assert.equal(receipt.context, 'fork');
  await finish(receipt);
  assert.equal(lastCall.step, turns);
  // The keys of agendas and internal queues come and go, and belong to no one run.
  const added = (await redis.keys('*')).filter((key) => !before.has(key) && /[0-9a-f]{8}-[0-9a-f]{4}-/.test(key));
  const sizes = await Promise.all(added.map((key) => redis.memory('USAGE', key, 'SAMPLES', 0)));
  return { transcriptTokens, keys: added.length, storedBytes: sizes.reduce((sum, size) => sum + size, 0) };
}

/** From a parent's first message until it has answered with every result in hand. */
const collectMs = (count) =>
  msOf(async () => assert.equal((await finish(await api.start(`Collect ${count}`))).result, String(count)));

const [short, long] = [await forkAfter(1), await forkAfter(45)];
judge({ bench: 'fork', short, long, ok: long.storedBytes <= short.storedBytes * MAX_FORK_RATIO });
redis.disconnect();

const [hundredMs, thousandMs] = [[], []];
for (let round = 0; round < ROUNDS; round++) {
  hundredMs.push(await collectMs(100));
  thousandMs.push(await collectMs(1000));
}
const ratio = Math.min(...thousandMs) / Math.min(...hundredMs);
judge({ bench: 'collectors', hundredMs, thousandMs, ratioOfBest: ratio, ok: ratio <= MAX_COLLECTOR_RATIO });
