// Runs against a provider in trouble, under the default retry settings. `npm run bench -- providers [NAME…]`.
// `outage` takes over ten minutes, so it runs only when it is named.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { RATE_LIMITERS } from '../support/rate-limiters.ts';
import { setUp } from './harness.ts';
import { msOf, repeat, report } from './measure.ts';

const MODEL_MS = 200;
const answer = (call) => setTimeout(() => call.reply('Done'), MODEL_MS);

async function spawnAll(brood, runs) {
  const receipts = [];
  await repeat(runs, 32, async (n) => receipts.push(await brood.request('/v1/spawns', { task: `Work ${n}` })));
  return receipts;
}

/** Throws unless every run is done. */
const finishAll = (brood, receipts) => repeat(receipts.length, 8, (n) => brood.finish(receipts[n]));

async function limit() {
  const [runs, perSecond] = [2000, 50];
  for (const [limiter, create] of Object.entries(RATE_LIMITERS)) {
    for (const retryAfter of [false, true]) {
      const waitMsAt = create(perSecond, 1000);
      let refused = 0;
      await using stand = await setUp((call) => {
        if (waitMsAt(performance.now()) === 0) return answer(call);
        refused++;
        call.fail(429, 'Too many requests', retryAfter ? { 'retry-after': '1' } : {});
      });
      const brood = await stand.launch();
      await stand.launch('run-executor');
      const seconds = (await msOf(async () => finishAll(brood, await spawnAll(brood, runs)))) / 1000;
      const [timesIdeal, refusedShare] = [seconds / (runs / perSecond), refused / (runs + refused)];
      report({ benchmark: 'limit', limiter, retryAfter, runs, perSecond, seconds, timesIdeal, refusedShare });
    }
  }
}

async function outage() {
  const [runs, outageSeconds] = [1000, 600];
  let [isDown, refused] = [true, 0];
  await using stand = await setUp((call) => (isDown ? call.fail(503, `Refusal ${++refused}`) : answer(call)));
  const brood = await stand.launch();
  const receipts = await spawnAll(brood, runs);
  await sleep(outageSeconds * 1000);
  isDown = false;
  const secondsToFinish = (await msOf(() => finishAll(brood, receipts))) / 1000;
  report({ benchmark: 'outage', runs, outageSeconds, refused, secondsToFinish });
}

async function key() {
  const [runs, expiredSeconds] = [1000, 60];
  let refused = 0;
  await using stand = await setUp((call) =>
    call.headers.authorization === 'Bearer new-key' ? answer(call) : call.fail(401, `Refusal ${++refused}`),
  );
  await stand.configure((config) => Object.assign(config.models.providers.local, { apiKey: 'old-key' }));
  const first = await stand.launch();
  const receipts = await spawnAll(first, runs);
  await sleep(expiredSeconds * 1000);
  first.child.kill();
  await once(first.child, 'exit');
  await stand.configure((config) => Object.assign(config.models.providers.local, { apiKey: 'new-key' }));
  const secondsToFinish = (await msOf(async () => finishAll(await stand.launch(), receipts))) / 1000;
  report({ benchmark: 'key', runs, expiredSeconds, refused, secondsToFinish });
}

const all = { limit, key, outage };
const asked = process.argv.slice(2);
for (const name of asked.length > 0 ? asked : ['limit', 'key']) await all[name]();
