import { getPriority } from 'node:os';
import { expect, test } from 'vitest';
import { apiAt } from '../support/api.ts';
import { tool } from '../support/model.ts';
import { allBut, prepareWorld, startWorld } from '../support/world.ts';

const many = (count, make) => Promise.all(Array.from({ length: count }, make));

test("a full executor has a spare slot for another principal's run, and none for the one that fills it", async () => {
  const { model, inProcess } = await prepareWorld({ config: { executor: { slots: 10 } } });
  const { api } = await inProcess(allBut('run-executor'));
  await inProcess(['run-executor']);
  const as = async (name) => apiAt(api.url, (await api.ok('POST', '/v1/tokens', { name })).token);
  const noisy = await as('noisy');
  await many(12, () => noisy.spawn('Long'));
  const long = await many(10, () => model.next('Long'));
  model.on('Short', (call) => call.reply('Done'));

  for (const quiet of [await as('quiet'), await as('other')])
    expect(await api.ended((await quiet.spawn('Short')).runId)).toMatchObject({ status: 'done' });
  expect(model.calls('Long')).toHaveLength(10);

  for (const call of long.slice(0, 2)) call.reply('Done');
  await many(2, () => model.next('Long'));
});

test('a principal does not get ahead of another by opening many sessions', async () => {
  const { model, as } = await startWorld({ config: { executor: { slots: 1 } } });
  const [noisy, quiet] = [await as('noisy'), await as('quiet')];
  await noisy.start('First');
  const first = await model.next();
  await many(20, () => noisy.start('Noise'));
  const { runId } = await quiet.start('Quiet');

  model.on(/Noise|Quiet/, (call) => call.reply('Done'));
  first.reply('Done');
  await quiet.ended(runId);
  expect(model.calls().findIndex(({ task }) => task === 'Quiet')).toBeLessThanOrEqual(2);
});

test("a guest's commands have the lowest CPU priority, and an admin's do not", async () => {
  const { api, model, as } = await startWorld();
  const nicenessFor = async (caller, task) => {
    await caller.spawn(task);
    (await model.next(task)).reply(tool('exec', { command: 'echo "nice $(nice)"' }));
    return Number(/nice (-?\d+)/.exec(JSON.stringify((await model.next(task)).toolResults))[1]);
  };
  expect(await nicenessFor(await as('acme'), 'Guest')).toBe(19);
  expect(await nicenessFor(api, 'Admin')).toBe(getPriority());
});
