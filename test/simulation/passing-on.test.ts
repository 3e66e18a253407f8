// Passing work on, in the simulation's agendas and in Redis's, which must agree on what can be taken after every step.
import * as fc from 'fast-check';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { RollbackDetector } from '../../packages/store/src/rollback-detector.ts';
import { Writer } from '../../packages/store/src/writer.ts';
import { startRedis } from '../support/redis.ts';
import { Agendas, TURNS } from './store/agendas.ts';

const ITEMS = 'completion-announcer';
const nothing = () => {};

let server: Awaited<ReturnType<typeof startRedis>>;
let redis: Redis;
beforeAll(async () => {
  server = await startRedis();
  redis = new Redis(server.url).setMaxListeners(0);
});
afterAll(() => redis.quit().then(server.stop));

async function realAgendas() {
  await redis.flushall();
  const writer = new Writer(redis, { warn: nothing }, 'me', new RollbackDetector(redis, nothing), nothing);
  await writer.write(['tick', { leaseMs: 60_000 }, 'server', true, 1]);
  const take = async (agenda, queues, most = 100) => {
    const { token, claims = [] } = await writer.write(['take', agenda, most, 1, false, queues.length > 0 && queues]);
    return claims.map((claim) => ({ ...claim, agenda, token }));
  };
  const pass = ({ agenda, member, token, score, lostAt }, queue) =>
    writer.write(['pass', agenda, member, token, queue, score, lostAt ?? false]);
  return { write: (...write) => writer.write(write), take, pass };
}

const step = fc.record({
  action: fc.constantFrom('add', 'add', 'take', 'take', 'pass', 'pass', 'finish', 'fail', 'cancel'),
  id: fc.constantFrom('x', 'y'),
  queues: fc.shuffledSubarray(['p', 'q']),
});

test.each([TURNS, ITEMS])('the simulated agenda of %s agrees with Redis', async (agenda) => {
  const property = fc.asyncProperty(fc.array(step, { minLength: 30, maxLength: 30 }), async (steps) => {
    const [real, model] = [await realAgendas(), new Agendas({ onReady: nothing, onRevoked: nothing })];
    const [claims, scheduled] = [new Map(), new Set()];
    for (const { action, id, queues } of [...steps, { action: 'take', queues: ['p', 'q'] }]) {
      const member = agenda === TURNS ? id : `wake ${id}`;
      const claim = claims.get(member);
      if (action === 'take') {
        const taken = await real.take(agenda, queues);
        for (const queue of queues) model.offerPassed(agenda, queue);
        const expected = [...model.byName.get(agenda).ready].map((one) => [
          one,
          model.take(agenda, one, taken[0]?.token) !== undefined,
        ]);
        expect(taken.map(({ member, lostAt }) => [member, lostAt !== undefined]).sort()).toEqual(expected.sort());
        for (const one of taken) claims.set(one.member, one);
      } else if (action === 'add' && agenda === ITEMS) {
        await real.write('enqueue', agenda, member);
        model.enqueue('wake', id);
      } else if (action === 'add' && !scheduled.has(id)) {
        scheduled.add(id);
        await real.write('schedule', id, 'flow', false, 0);
        model.schedule({ runId: id });
      } else if (action === 'cancel' && agenda === TURNS) {
        scheduled.delete(id);
        await real.write('deschedule', id, 'flow', false);
        model.deschedule(id, undefined, false);
      } else if (action === 'pass' && claim) {
        // It may have been given up already.
        await real.pass(claim, queues[0] ?? 'p');
        model.pass(claim, queues[0] ?? 'p');
      } else if ((action === 'finish' || action === 'fail') && claim) {
        await real.write('release', agenda, member, claim.token, action === 'fail');
        model.release(claim, action === 'fail' ? 1 : undefined);
      }
    }
  });
  await fc.assert(property, { seed: 16, numRuns: 40 });
});

test('turns that were passed on keep their order among the ready ones', async () => {
  const { write, take, pass } = await realAgendas();
  await write('schedule', 'low', 'flow', false, 5);
  await write('schedule', 'first', 'flow', false, 0);
  for (const claim of await take(TURNS, [])) await pass(claim, claim.member);
  await write('schedule', 'second', 'flow', false, 0);
  await write('schedule', 'woken', 'flow', true, 0);

  const order = [];
  for (let count = 0; count < 4; count++) order.push((await take(TURNS, ['low', 'first'], 1))[0].member);

  expect(order).toEqual(['woken', 'first', 'second', 'low']);
});
