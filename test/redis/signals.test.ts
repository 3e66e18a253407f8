import { once } from 'node:events';
import { Redis } from 'ioredis';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Signals } from '../../packages/store/src/signals.ts';
import { startRedis } from '../support/redis.ts';

async function connect(url) {
  const redis = new Redis(url);
  onTestFinished(() => redis.disconnect());
  await once(redis, 'ready');
  return redis;
}

async function server() {
  const { url, stop } = await startRedis();
  onTestFinished(stop);
  return url;
}

test('a subscriber that is back just after the other connection is not dropped again', async () => {
  const url = await server();
  const [redis, subscriber] = [await connect(url), await connect(url)];
  const signals = new Signals(redis, subscriber, 'me');
  await signals.start();
  subscriber.disconnect();
  await once(subscriber, 'end');
  // The subscribers are counted while it is away, and the count arrives once it is back.
  const back = once(signals, 'gap');
  vi.spyOn(redis, 'pubsub').mockImplementation((_, channel) => back.then(() => [channel, 0]));

  redis.disconnect(true);
  await once(redis, 'ready');
  const dropped = vi.spyOn(subscriber, 'disconnect');
  await subscriber.connect();
  await back;
  await redis.ping();

  expect(dropped).not.toHaveBeenCalled();
});

test('a subscriber that was left on another server connects again', async () => {
  const [redis, subscriber] = [await connect(await server()), await connect(await server())];
  await new Signals(redis, subscriber, 'me').start();

  redis.disconnect(true);

  await expect(once(subscriber, 'reconnecting')).resolves.toBeDefined();
});
