// What pending approvals cost an executor, and how long a decision takes to get a run going again.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { tool } from '../support/model.ts';
import { setUp, TOKEN } from './harness.ts';
import { median, msOf, repeat, report } from './measure.ts';

const PENDING = Number(process.argv[2] ?? 10_000);
const SAMPLES = 50;
const IDLE_SECONDS = 5;
/** Linux counts a process's CPU time in hundredths of a second. */
const TICK_MS = 10;

let onSecondCall = () => {};
await using world = await setUp(
  (call) => {
    if (call.step === 0)
      return call.reply(
        tool(call.task === 'plain' ? 'ls' : 'read', { path: call.task === 'plain' ? '.' : 'note.txt' }),
      );
    onSecondCall();
    call.reply('Done');
  },
  { tools: { allow: ['read', 'ls'], ask: ['read'] }, principals: { maxBacklog: 2 * PENDING + 100 } },
);
const gateway = await world.launchWithoutExecutors();
const executor = await world.launch('run-executor');

function cpuMs() {
  const fields = readFileSync(`/proc/${executor.pid}/stat`, 'utf8').split(') ')[1].split(' ');
  return (Number(fields[11]) + Number(fields[12])) * TICK_MS;
}

async function metric(name) {
  const response = await fetch(`${executor.url}/metrics`, { headers: { authorization: `Bearer ${TOKEN}` } });
  return Number(new RegExp(`^${name} (\\S+)$`, 'm').exec(await response.text())?.[1]);
}

const pendingCount = () => world.redis.zcard('{brood}:approvals:all');
const redisBytes = async () => Number(/used_memory:(\d+)/.exec(await world.redis.info('memory'))[1]);

/** From the decision's request to the model's next call, and a run that asks nothing from its spawn to its result. */
async function latencies() {
  const [decisions, plainRuns] = [[], []];
  for (let sample = 0; sample < SAMPLES; sample++) {
    plainRuns.push(await msOf(async () => gateway.finish(await gateway.request('/v1/spawns', { task: 'plain' }))));
    const receipt = await gateway.request('/v1/spawns', { task: 'asks' });
    while ((await gateway.request(`/v1/runs/${receipt.runId}`)).waitingFor !== 'approval') await sleep(1);
    const called = new Promise((resolve) => {
      onSecondCall = resolve;
    });
    const decide = () => gateway.request(`/v1/approvals/${receipt.runId}.1`, { decision: 'allow' });
    let deciding = Promise.resolve();
    decisions.push(
      await msOf(() => {
        deciding = decide();
        return called;
      }),
    );
    await Promise.all([deciding, gateway.finish(receipt)]);
  }
  return { decisionToModelMs: median(decisions), plainRunMs: median(plainRuns) };
}

async function measure() {
  await sleep(2000);
  const [cpuBefore, turnsBefore] = [cpuMs(), await metric('brood_turns_total')];
  await sleep(IDLE_SECONDS * 1000);
  report({
    pending: await pendingCount(),
    executorCpuMsPerSecond: (cpuMs() - cpuBefore) / IDLE_SECONDS,
    turnsWhileIdle: (await metric('brood_turns_total')) - turnsBefore,
    claimsHeld: await world.redis.hlen('{brood}:held:run-executor'),
    redisMb: (await redisBytes()) / 1e6,
    ...(await latencies()),
    pageOf100Ms: await msOf(() => gateway.request('/v1/approvals')),
  });
}

await latencies();
await measure();
await repeat(PENDING, 64, () => gateway.request('/v1/spawns', { task: 'asks' }));
while ((await pendingCount()) < PENDING) await sleep(100);
await measure();
