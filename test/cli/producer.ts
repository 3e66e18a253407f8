import { onTestFinished } from 'vitest';
import { redisSettings, redisUrl } from '../../packages/cli/src/redis/settings.ts';
import { startDurableRedis } from '../support/redis.ts';
import { startWorld } from '../support/world.ts';

const passwords = { default: 'unused', producer: 'producer-password' };

/** A world whose Redis has the producer's user as Brood ships it. */
export async function startWorldWithProducer(options = {}) {
  const rules = /^user (producer .*)$/m.exec(redisSettings(passwords))[1].split(' ');
  const server = await startDurableRedis('--user', ...rules);
  onTestFinished(server.stop);
  const world = await startWorld({ ...options, redisUrl: server.url });
  return { ...world, server, producerUrl: redisUrl('producer', passwords, new URL(server.url).host) };
}
