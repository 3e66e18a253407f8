// `npm run bench -- memory [CASE…]`: what one greedy principal costs `brood up` on a 512 MB heap, and everyone else.
import { once } from 'node:events';
import { get } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue } from 'bullmq';
import { memoryMb } from './compare/proc.mjs';
import { setUp, TOKEN } from './harness.ts';
import { msOf, repeat, report } from './measure.ts';

const MODEL_MS = 1000;
const task = (chars) => `Large ${'word '.repeat(chars / 5 - 2)}`;

async function measure(name, act) {
  await using stand = await setUp(async (call) => {
    if (call.task.startsWith('Large')) await sleep(MODEL_MS);
    call.reply('Done.');
  });
  stand.env.NODE_OPTIONS = '--max-old-space-size=512';
  const brood = await stand.launch();
  await brood.ask('Warm up');
  const { token } = await brood.request('/v1/tokens', { name: 'guest' });
  async function asGuest(path, body = undefined) {
    const options = { method: body ? 'POST' : 'GET', headers: { authorization: `Bearer ${token}` } };
    const response = await fetch(`${brood.url}${path}`, { ...options, body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
    return response.json();
  }

  const idleMb = memoryMb([brood.pid], 'Rss');
  let [peakMb, slowestSmallRunMs, isOver] = [0, 0, false];
  const sampling = setInterval(() => {
    peakMb = Math.max(peakMb, memoryMb([brood.pid], 'Rss'));
  }, 100);
  async function runSmallOnes() {
    for (; !isOver; await sleep(200))
      slowestSmallRunMs = Math.max(slowestSmallRunMs, await msOf(() => brood.ask('Small')));
  }
  const startOver = () => {
    [peakMb, slowestSmallRunMs] = [0, 0];
  };
  let error: string | undefined;
  const ms = await msOf(() =>
    Promise.race([act({ ...stand, brood, asGuest, startOver }), runSmallOnes()]).catch(({ message }) => {
      error = message.slice(0, 200);
    }),
  );
  isOver = true;
  clearInterval(sampling);
  if (error) await Promise.race([once(brood.child, 'exit'), sleep(2000)]);
  report({
    name,
    crashed: brood.child.signalCode !== null,
    error,
    seconds: ms / 1000,
    idleMb,
    peakMb,
    slowestSmallRunMs,
  });
}

const tasks =
  (count, chars, atOnce = count) =>
  async ({ brood, asGuest }) => {
    const receipts = [];
    await repeat(count, atOnce, async () => receipts.push(await asGuest('/v1/spawns', { task: task(chars) })));
    for (const receipt of receipts) await brood.finish(receipt);
  };

const CASES = {
  '600kb': tasks(200, 600_000),
  '4mb': tasks(60, 4_000_000),
  async queue({ redis, brood }) {
    const queue = new Queue('brood-spawn', { connection: redis });
    await queue.pause();
    await repeat(60, 1, () => queue.add('spawn', { task: task(4_000_000) }));
    await queue.resume();
    while ((await queue.getCompletedCount()) < 60) await sleep(100);
    for (const { returnvalue } of await queue.getCompleted()) await brood.finish(returnvalue);
  },
  async lists(world) {
    await tasks(30, 4_000_000, 1)(world);
    world.startOver();
    await repeat(600, 12, () => world.asGuest('/v1/runs'));
  },
  async streams({ brood }) {
    const { sessionKey } = await brood.request('/v1/sessions', {});
    const url = `${brood.url}/v1/sessions/${encodeURIComponent(sessionKey)}`;
    const headers = { authorization: `Bearer ${TOKEN}` };
    const streams = [];
    await repeat(130, 130, async () => {
      const request = get(`${url}/events`, { headers }).on('error', () => {});
      streams.push(request);
      (await once(request, 'response'))[0].on('error', () => {});
    });
    await repeat(40, 1, async () => {
      await brood.finish(
        await brood.request(`/v1/sessions/${sessionKey}/messages`, { message: 'word '.repeat(200_000) }),
      );
      await brood.request(`/v1/sessions/${sessionKey}/reset`, {});
    });
    for (const request of streams) request.destroy();
  },
};

const names = process.argv.slice(2);
for (const name of names.length > 0 ? names : Object.keys(CASES)) await measure(name, CASES[name]);
