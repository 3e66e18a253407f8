// How long does it take to erase a principal, and what does Redis bear meanwhile? Usage: npm run bench -- erasure [RUNS]
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { runInProcess } from './in-process.ts';
import { msOf, repeat, report } from './measure.ts';

const RUNS = Number(process.argv[2] ?? 10_000);

await using stand = await runInProcess((call) => call.reply('Done'), { redisFlags: ['--appendfsync', 'everysec'] });
const { redisUrl, request } = stand;
const redis = new Redis(redisUrl);
const runsInRedis = () => redis.zcard('{brood}:runs:all');
const runMs = await msOf(async () => {
  await repeat(RUNS, 64, (number) => request('POST', '/spawns', { task: `Task ${number}`, principal: 'acme' }));
  while ((await runsInRedis()) > 0) await sleep(100);
});

await redis.config('SET', 'slowlog-log-slower-than', 1000, 'slowlog-max-len', 100_000);
await redis.slowlog('RESET');
let mostInRedis = 0;
const eraseMs = await msOf(async () => {
  const erasing = request('DELETE', '/principals/acme/data');
  const timer = setInterval(() => runsInRedis().then((count) => (mostInRedis = Math.max(mostInRedis, count))), 100);
  const { erasureId } = await erasing;
  while ((await request('GET', `/erasures/${erasureId}?wait=30`)).step !== 'done');
  clearInterval(timer);
});
const pauseMs = Math.max(0, ...(await redis.slowlog('GET', 100_000)).map(([, , micros]) => micros / 1000));
const left = (await request('GET', '/runs')).runs.length;
report({ runs: RUNS, runMs, eraseMs, mostInRedis, pauseMs, left });
redis.disconnect();
