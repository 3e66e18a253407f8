import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, test } from 'vitest';
import { INSTALLED_REQUIREMENTS, PYTHON } from '../../infra/python.js';
import { startProgram } from '../cli/processes.ts';
import { pending } from '../support/approvals.ts';
import { tool } from '../support/model.ts';
import { EXAMPLES, startShop } from './shop.ts';

beforeEach(({ skip }) =>
  skip(!existsSync(INSTALLED_REQUIREMENTS), "`node infra/setup.js --python` installs Python's BullMQ"),
);

const python = ({ folder, producerUrl }, args, input = '') =>
  startProgram(PYTHON, args, { cwd: folder, env: { BROOD_REDIS_URL: producerUrl }, input });

test("Python's stock BullMQ spawns, decides and gets the result, with only the producer's rights", async () => {
  const world = await startShop();
  const shop = (complaint, input) => python(world, [join(EXAMPLES, 'approve_refund.py'), complaint], input);

  const allowing = shop('Order 4711 ist zerbrochen 💔', null);
  await allowing.prints('Allow refund');
  const [approval] = await pending(world.api);
  expect(approval.chain[0].task).toContain('zerbrochen 💔');
  expect(await world.payments()).toEqual([]);
  allowing.child.stdin.end('yes\n');

  expect(await allowing).toEqual({
    code: 0,
    stderr: '',
    stdout: [
      'Allow refund {"order": 4711, "cents": 2500}? Type yes, or the reason why not.',
      'Refunded 2500 cents for order 4711.',
      'To the customer: {"refunded":true}\n',
    ].join('\n'),
  });

  const denied = await shop('Order 4712 is the wrong colour.', 'Über 30 Tage alt.\n');
  expect(denied).toMatchObject({ code: 0, stdout: expect.stringMatching(/customer: .*approval_denied.*Über 30 Tage/) });
  expect(await world.payments()).toEqual([{ order: 4711, cents: 2500 }]);
  // Redis logs each command that it has refused, even if the client keeps quiet about it.
  expect(await world.redis.call('ACL', 'LOG')).toEqual([]);
});

test("a number as a job's id is a key, and a worker's result and error reach the model as they were written", async () => {
  const world = await startShop();
  world.model.on('Refund both', (call) =>
    call.step === 0 ? call.reply(...[1, 2].map((order) => tool('refund', { order, cents: 1 }))) : call.reply('Done'),
  );

  const { code, stdout, stderr } = await python(world, [join(import.meta.dirname, 'python_client.py')]);

  expect(code, stderr).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({ status: 'done', idempotencyKey: '4711' });
  const results = world.model.calls()[1].body.messages.filter(({ role }) => role === 'tool');
  expect(results.map(({ content }) => content)).toEqual([
    'Keine Rückgabe',
    String.raw`{"to":"日本 💴","path":"C:\\u00e9","id":9223372036854775808}`,
  ]);
});
