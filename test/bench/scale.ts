// How Brood grows: with executors, with runs in flight and waiting, with a transcript's length and a parent's children.
// `npm run bench -- scale [NAME…]`. Linux only.
import { setTimeout as sleep } from 'node:timers/promises';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { cpuMs, memoryMb } from './compare/proc.mjs';
import { setUp } from './harness.ts';
import { median, msOf, repeat, report } from './measure.ts';

const spawnMany = (count) => Array.from({ length: count }, () => spawn('Leaf'));

/** A root session whose message is a number spawns that many leaves, and waits for them. */
const fanningOut = (leaf) => (call) => {
  if (call.task === 'Leaf') return leaf(call);
  return call.step === 0 ? call.reply(...spawnMany(Number(call.task)), yieldTurn()) : call.reply('Done');
};

/** Resolves once it has been called `count` times. */
function countdown(count) {
  const { promise, resolve } = Promise.withResolvers();
  let left = count;
  return { reached: promise, tick: () => --left === 0 && resolve() };
}

async function executors() {
  const [slots, modelMs, rounds] = [50, 1000, 10];
  const rates = [];
  for (const count of [1, 4]) {
    await using stand = await setUp(
      fanningOut((call) => setTimeout(() => call.reply('Leaf'), modelMs)),
      { executor: { slots } },
    );
    const gateway = await stand.launchWithoutExecutors();
    await repeat(count, count, () => stand.launch('run-executor'));
    await gateway.ask(String(slots * count));
    const children = slots * count * rounds;
    rates.push((children * 1000) / (await msOf(() => gateway.ask(String(children)))));
  }
  report({
    benchmark: 'executors',
    slots,
    modelMs,
    childrenPerSecondOnOne: rates[0],
    onFour: rates[1],
    ratio: rates[1] / rates[0],
  });
}

async function inFlight() {
  const children = 10_000;
  const calling = countdown(children);
  await using stand = await setUp(fanningOut(calling.tick), { executor: { slots: children + 100 } });
  const [gateway, executor] = [await stand.launchWithoutExecutors(), await stand.launch('run-executor')];
  await repeat(100, 100, () => gateway.request('/v1/sessions', { message: String(children / 100) }));
  await calling.reached;
  report({ benchmark: 'inFlight', children, executorRssMb: memoryMb([executor.pid], 'Rss') });
}

async function waiting() {
  const [runs, idleSeconds] = [100_000, 10];
  const pausing = countdown(runs);
  await using stand = await setUp((call) => pausing.tick(call.reply(yieldTurn({ waitFor: 'message' }))), {
    principals: { maxBacklog: 2 * runs },
  });
  const [gateway, executor] = [await stand.launchWithoutExecutors(), await stand.launch('run-executor')];
  const idle = async () => {
    await sleep(idleSeconds * 1000);
    const before = cpuMs([executor.pid]);
    await sleep(idleSeconds * 1000);
    return { cpuMsPerSecond: (cpuMs([executor.pid]) - before) / idleSeconds, rssMb: memoryMb([executor.pid], 'Rss') };
  };
  const withNone = await idle();
  await repeat(runs, 256, () => gateway.request('/v1/spawns', { task: 'Pause' }));
  await pausing.reached;
  const withAll = await idle();
  const turnsInHand = (await gateway.request('/v1/fleet')).members.find(({ name }) => name === 'run-executor').services[
    'run-executor'
  ];
  const redisBytesPerRun = Number(/used_memory:(\d+)/.exec(await stand.redis.info('memory'))[1]) / runs;
  report({ benchmark: 'waiting', runs, withNone, withAll, turnsInHand, redisBytesPerRun });
}

async function transcript() {
  const [steps, span] = [1000, 10];
  const marks = [];
  await using stand = await setUp(async (call) => {
    const [stats, traffic] = await Promise.all([stand.redis.info('commandstats'), stand.redis.info('stats')]);
    const [micros, bytes] = [
      /cmdstat_evalsha:calls=\d+,usec=(\d+)/.exec(stats),
      /total_net_input_bytes:(\d+)/.exec(traffic),
    ];
    marks.push({ micros: Number(micros[1]), bytes: Number(bytes[1]) });
    call.reply(call.step < steps + span ? tool('read', { path: 'note.txt' }) : 'Done');
  });
  await (await stand.launch()).ask('Read');
  // A step is two messages. The median leaves out the steps that a heartbeat fell into.
  const perStep = (from, figure) =>
    median(marks.slice(from, from + span).map((mark, place) => marks[from + place + 1][figure] - mark[figure]));
  const at = (step) => ({ redisMicros: perStep(step, 'micros'), bytesSent: perStep(step, 'bytes') });
  report({ benchmark: 'transcript', atMessage20: at(10), atMessage2000: at(steps) });
}

async function children() {
  let holding = false;
  await using stand = await setUp(
    fanningOut((call) => holding || call.reply('Leaf')),
    { subagents: { maxConcurrent: 200 } },
  );
  const brood = await stand.launch();
  const runMs = (count) => msOf(() => brood.ask(String(count)));
  async function cancelMs(count) {
    holding = true;
    const { runId } = await brood.request('/v1/sessions', { message: String(count) });
    while ((await brood.request(`/v1/runs/${runId}`)).status !== 'waiting') await sleep(20);
    return msOf(() => brood.request(`/v1/runs/${runId}/cancel`, {}));
  }
  await runMs(5000);
  for (const [what, time] of Object.entries({ run: runMs, cancel: cancelMs })) {
    const [few, many] = [[], []];
    for (let round = 0; round < 3; round++) few.push(await time(1000)) && many.push(await time(10_000));
    report({
      benchmark: `children: ${what}`,
      msFor1000: median(few),
      msFor10000: median(many),
      ratio: median(many) / median(few),
    });
  }
}

const all = { executors, inFlight, waiting, transcript, children };
const asked = process.argv.slice(2);
for (const name of asked.length > 0 ? asked : Object.keys(all)) await all[name]();
