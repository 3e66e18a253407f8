import { expect, test } from 'vitest';
import { FORMAT_VERSION } from '../../packages/store/src/server.ts';
import { answerWithWhatWasHeard, expectCallsFinished, WITH_QUEUE_TOOL } from './calls-in-flight.ts';
import { worldOf } from './fixture-world.ts';
import { finishAll } from './mid-flight.ts';

const FORMATS = Array.from({ length: FORMAT_VERSION }, (_, earlier) => earlier + 1);

test.each(FORMATS)('runs that were stored in format %i are finished', async (format) => {
  const { model, inProcess, consumer, runs } = await worldOf(`format-${format}`);
  await finishAll(model, inProcess, runs);
  await consumer('out').until({ runId: runs.unpaid.runId });
});

test.each(FORMATS)('tool calls that were under way in format %i are finished', async (format) => {
  const world = await worldOf(`format-${format}-calls`, WITH_QUEUE_TOOL);
  answerWithWhatWasHeard(world);
  // A fixture holds no public queue, so the call has to be put on its own again.
  const [key] = await world.redis.keys('{brood}:tool-job:*');
  await world.redis.zadd('{brood}:timers:completion-announcer', 0, `toolJob ${key.split(':').at(-1)}`);
  await expectCallsFinished((await world.inProcess()).api, world.runs);
});

test('the data is upgraded only once every process of the earlier release has stopped', async () => {
  const { redis, inProcess } = await worldOf('format-1');
  const earlier = redis.duplicate();
  await earlier.subscribe('{brood}:process:earlier');
  const looks = async () => Number(/pubsub\|channels:calls=(\d+)/.exec(await redis.info('commandstats'))?.[1] ?? 0);
  const before = await looks();

  const starting = inProcess(['gateway']);
  await expect.poll(looks).toBeGreaterThan(before + 1);
  expect(await redis.get('{brood}:format')).toBe('1');
  earlier.disconnect();

  await starting;
  expect(await redis.get('{brood}:format')).toBe(String(FORMAT_VERSION));
});
