// How long does a backup keep Redis from answering? Usage: npm run bench -- backup [UNFINISHED RUNS]
import { join } from 'node:path';
import { DAY_MS } from '@brood/shared';
import { saveState } from '@brood/store/backup';
import { Redis } from 'ioredis';
import { runInProcess } from './in-process.ts';
import { msOf, repeat, report } from './measure.ts';

const RUNS = Number(process.argv[2] ?? 10_000);

await using stand = await runInProcess(() => {}, { redisFlags: ['--appendonly', 'no'] });
const { folder, redisUrl, request } = stand;
const startAt = new Date(Date.now() + DAY_MS).toISOString();
await repeat(RUNS, 64, (number) => request('POST', '/spawns', { task: `${number} ${'A task. '.repeat(60)}`, startAt }));

const redis = new Redis(redisUrl);
await redis.config('SET', 'slowlog-log-slower-than', 1000);
await redis.slowlog('RESET');
const backupMs = await msOf(() => saveState({ redisUrl, dataDir: join(folder, 'data') }, folder));
const pauseMs = Math.max(0, ...(await redis.slowlog('GET', 128)).map(([, , micros]) => micros / 1000));
const searchMs = await msOf(() => request('GET', '/runs?q=absent'));
report({ unfinishedRuns: RUNS, pauseMs, backupMs, searchMs });
redis.disconnect();
