import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir, totalmem } from 'node:os';
import { join } from 'node:path';
import { Queue, QueueEvents, Worker } from 'bullmq';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { PrivateRedis } from './private-redis.ts';
import { redisSettings } from './settings.ts';

const PRIVATE = '{brood}:run:1';
let dir: string;
let server: PrivateRedis;
let brood: Redis;
let producer: Redis;

beforeAll(async () => {
  dir = await mkdtemp(join(tmpdir(), 'brood-acl-'));
  server = await PrivateRedis.join(dir);
  brood = new Redis(server.url('default'));
  producer = new Redis(server.url('producer'));
  await brood.set(PRIVATE, 'private');
});

afterAll(async () => {
  await Promise.all([brood.quit(), producer.quit()]);
  await server.leave();
  await rm(dir, { recursive: true });
});

const as = (user) => ({ connection: { url: server.url(user) } });

function closing(client) {
  onTestFinished(() => client.close());
  return client;
}

test('the server is durable and never evicts', async () => {
  const setting = async (name) => (await brood.config('GET', name))[1];
  expect(await Promise.all(['appendonly', 'appendfsync', 'maxmemory-policy', 'bind'].map(setting))).toEqual([
    'yes',
    'always',
    'noeviction',
    '127.0.0.1',
  ]);
});

test('the server has a memory limit, which an operator can choose', async () => {
  const limit = Number((await brood.config('GET', 'maxmemory'))[1]);
  expect(limit).toBeGreaterThan(0);
  expect(limit).toBeLessThanOrEqual(totalmem() / 4);

  onTestFinished(() => vi.unstubAllEnvs());
  const settingsWith = (size) =>
    vi.stubEnv('BROOD_REDIS_MAXMEMORY', size) && redisSettings({ default: 'a', producer: 'b' });
  expect(settingsWith('8GB')).toContain('\nmaxmemory 8GB\n');
  expect(() => settingsWith('1gb\nappendonly no')).toThrow('BROOD_REDIS_MAXMEMORY must be a size');
});

test('a client without a password gets nothing', async () => {
  const stranger = new Redis(server.url('default').replace(/\/\/.*@/, '//'), { enableReadyCheck: false }).on(
    'error',
    () => {},
  );
  onTestFinished(() => stranger.disconnect());
  await expect(stranger.get(PRIVATE)).rejects.toThrow('NOAUTH');
});

test('a producer adds a job, gets its receipt and works its own result queue', async () => {
  await brood.call('ACL', 'LOG', 'RESET');
  const results = closing(new Queue('results', as('default')));
  closing(
    new Worker(
      'brood-spawn',
      async ({ data }) => {
        await results.add('completed', data, { attempts: 2, backoff: 1 });
        return { status: 'accepted' };
      },
      as('default'),
    ),
  );

  const spawns = closing(new Queue('brood-spawn', as('producer')));
  const events = closing(new QueueEvents('brood-spawn', as('producer')));
  await events.waitUntilReady();
  const job = await spawns.add('spawn', { task: 'one' }, { jobId: 'ticket-1' });
  expect(await job.waitUntilFinished(events)).toEqual({ status: 'accepted' });

  const worker = closing(
    new Worker(
      'results',
      async (delivery) => {
        await Promise.all([delivery.updateProgress(50), delivery.log('working')]);
        if (delivery.attemptsMade === 0) throw new Error('a passing error');
        return delivery.data;
      },
      { ...as('producer'), removeOnComplete: { count: 0 } },
    ),
  );
  expect(await new Promise((done) => worker.on('completed', (_job, value) => done(value)))).toEqual({ task: 'one' });

  const own = closing(new Queue('own', as('producer')));
  await own.addBulk([{ delay: 60_000 }, { priority: 1 }, {}].map((opts) => ({ name: 'job', data: {}, opts })));
  await own.upsertJobScheduler('nightly', { every: 86_400_000 });
  expect(await own.count()).toBe(4);
  await own.obliterate();

  expect(await brood.call('ACL', 'LOG')).toEqual([]);
});

test.each([
  ['GET', PRIVATE],
  ['SET', PRIVATE, 'x'],
  ['DEL', PRIVATE],
  ['EXISTS', PRIVATE],
  ['RENAME', PRIVATE, 'bull:taken'],
  ['COPY', PRIVATE, 'bull:taken'],
  ['SORT', 'bull:list', 'GET', PRIVATE],
  ['XREAD', 'STREAMS', '{brood}:events', '0'],
  ['KEYS', '*'],
  ['SCAN', '0'],
  ['RANDOMKEY'],
  ['SUBSCRIBE', '{brood}:events'],
  ['PSUBSCRIBE', '*'],
  ['PUBLISH', '{brood}:events', 'x'],
  ['PUBSUB', 'CHANNELS'],
  ['MONITOR'],
  ['CLIENT', 'LIST'],
  ['CLIENT', 'KILL', 'USER', 'default'],
  ['CLIENT', 'TRACKING', 'ON', 'BCAST'],
  ['CONFIG', 'GET', '*'],
  ['ACL', 'LIST'],
  ['FLUSHALL'],
  ['SWAPDB', '0', '1'],
  ['SCRIPT', 'FLUSH'],
  ['SHUTDOWN'],
])('a producer may not %s %s', async (command, ...args) => {
  await expect(producer.call(command, ...args)).rejects.toThrow('NOPERM');
});

test.each([
  ['GET', PRIVATE],
  ['SET', PRIVATE, 'x'],
  ['KEYS', '*'],
  ['SCAN', '0'],
  ['RANDOMKEY'],
  ['PUBLISH', '{brood}:events', 'x'],
  ['FLUSHALL'],
])('nor %s from a script', async (...command) => {
  await expect(producer.eval('return redis.call(unpack(ARGV))', 0, ...command)).rejects.toThrow(
    /can't (run|access)|no permissions/i,
  );
  expect(await brood.get(PRIVATE)).toBe('private');
});
