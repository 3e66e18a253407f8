import * as fc from 'fast-check';
import { Redis } from 'ioredis';
import { expect, onTestFinished, test } from 'vitest';
import { EndedInRedis } from '../../packages/store/src/ended-in-redis.ts';
import { globalKeys, indexEntry, treeKeys } from '../../packages/store/src/keys.ts';
import { startRedis } from '../support/redis.ts';

const [ALL, UNFINISHED] = [globalKeys.runs('all'), globalKeys.runs('unfinished')];
const SLICE_SIZE = 3;

test('the ended runs are kept track of as runs come, end and leave, and unchanged slices are not read again', async () => {
  const server = await startRedis();
  const redis = new Redis(server.url);
  onTestFinished(() => redis.quit().then(server.stop));
  const step = fc.tuple(fc.constantFrom('admit', 'admit', 'end', 'end', 'leave', 'read'), fc.nat());

  const property = fc.asyncProperty(fc.array(step, { minLength: 40, maxLength: 120 }), async (steps) => {
    await redis.flushall();
    let entriesRead = 0;
    const read = async (...command) => {
      const reply = await redis.call(...command);
      if (command[0] === 'ZRANGE' && command[1] === ALL) entriesRead += reply.length;
      return reply;
    };
    const inRedis = new EndedInRedis(read, SLICE_SIZE);
    const [open, ended] = [[], []];
    const take = (runs, place) => runs.splice(place % runs.length, 1)[0];

    for (const [now, [action, place]] of [...steps, ['read', 0]].entries()) {
      if (action === 'admit') {
        const run = { id: `run-${now}`, entry: indexEntry(now, `run-${now}`) };
        open.push(run);
        await redis.pipeline().zadd(ALL, 0, run.entry).zadd(UNFINISHED, 0, run.entry).exec();
      } else if (action === 'end' && open.length > 0) {
        const run = { ...take(open, place), endedAt: now };
        ended.push(run);
        const state = JSON.stringify({ status: 'done', endedAt: now });
        await redis.pipeline().hset(treeKeys.run(run.id), { state }).zrem(UNFINISHED, run.entry).exec();
      } else if (action === 'leave' && ended.length > 0) await redis.zrem(ALL, take(ended, place).entry);
      else if (action === 'read') {
        const time = place % (now + 1);
        const found = (await inRedis.since(time)).toSorted((a, b) => a.endedAt - b.endedAt);
        const expected = ended.filter(({ endedAt }) => endedAt >= time);
        expect(found).toEqual(expected.map(({ id, endedAt }) => ({ id, status: 'done', endedAt })));
      }
    }
    entriesRead = 0;
    await inRedis.since(0);
    expect(entriesRead).toBeLessThanOrEqual(SLICE_SIZE);
  });
  await fc.assert(property, { seed: 19, numRuns: 25 });
});
