// An installed Brood may get any later minor version of BullMQ and ioredis, so it uses only what they document.
import { globSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { expect, onTestFinished, test } from 'vitest';
import { parseAddress } from '../../packages/store/src/address.ts';
import { openConnection } from '../../packages/store/src/connection.ts';
import { prepareWorld } from '../support/world.ts';

const root = join(import.meta.dirname, '../..');
const read = (file) => readFileSync(join(root, file), 'utf8');

test('a connection has the methods that ioredis gave it', async () => {
  const redis = openConnection(parseAddress((await prepareWorld()).redisUrl));
  onTestFinished(() => redis.disconnect());
  expect(Object.keys(redis).filter((name) => typeof Reflect.get(Redis.prototype, name) === 'function')).toEqual([]);
});

test("the store uses no member that ioredis hides from its reference, and none of BullMQ's files or undocumented keys", () => {
  const declarations = read('node_modules/ioredis/built/Redis.d.ts');
  const hidden = [...declarations.matchAll(/@ignore\s+\*\/\s+(\w+)[(:]/g)].map(([, name]) => name);
  expect(hidden).toContain('stream');
  const members = `(${hidden.join('|')})\\b`;
  const forbidden = new RegExp(
    `(redis|subscriber|connection)\\.${members}|\\{ ${members}.*\\}: Redis\\b|\\.(toKey|execCommand)\\(|(?<!getBackend\\()\\)\\.keys\\.|'(bullmq|ioredis)/`,
  );
  const lines = globSync('packages/store/src/**/*.ts', { cwd: root }).flatMap((file) => read(file).split('\n'));
  expect(lines.filter((line) => forbidden.test(line))).toEqual([]);
});

// An erasure deletes single events, for which BullMQ has no method.
test("a queue's backend names the stream that holds its events", async () => {
  const world = await prepareWorld();
  const { store } = await world.inProcess(['completion-announcer']);
  const queue = store.queues.public('numbers');
  await queue.add('job', {}, { jobId: 'one' });

  const [[, fields]] = await world.redis.xrange(queue.getBackend().keys.events, '-', '+');
  expect(fields).toEqual(expect.arrayContaining(['jobId', 'one']));
});

test('jobs of the public queue start in their order, though BullMQ fetches them in two ways', async () => {
  const world = await prepareWorld();
  const { store } = await world.inProcess(['completion-announcer']);
  const numbers = Array.from({ length: 500 }, (_, number) => number);
  await store.queues.public('numbers').addBulk(numbers.map((number) => ({ name: 'job', data: { number } })));
  const started = [];
  const answer = async ({ data: { number } }) => {
    started.push(number);
    if (number % 3) await store.records.run('none');
  };
  onTestFinished(store.queues.workPublic('numbers', answer, { concurrency: 256 }));

  await expect.poll(() => started.length).toBe(numbers.length);
  expect(started).toEqual(numbers);
});
