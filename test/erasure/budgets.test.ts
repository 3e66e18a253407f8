import { expect, test } from 'vitest';
import { startWorld } from '../support/world.ts';

test('a guest without a token has the cap of all guests, which erasing its data does not refill', async () => {
  const world = await startWorld({ config: { principals: { guest: { budget: { tokens: 30_000, per: 'day' } } } } });
  const { api, model } = world;
  const { add } = await world.producer();
  model.on('Work', (call) => call.reply('Done', { usage: [29_000, 1000] }));
  await api.ended((await add('spawn', { task: 'Work', principal: 'acme' })).runId);

  const { erasureId } = await add('deletePrincipalData', { principal: 'acme' });
  await expect.poll(() => add('erasure', { erasureId })).toMatchObject({ step: 'done' });

  expect(await add('spawn', { task: 'Work', principal: 'acme' })).toMatchObject({ code: 'budget_exceeded' });
  expect(await add('spawn', { task: 'Work', principal: 'other' })).toMatchObject({ status: 'accepted' });
  expect((await api.ok('GET', '/v1/audit')).entries).toMatchObject([
    { actor: 'queue', action: 'job deletePrincipalData', target: { name: 'acme' }, outcome: 'ok' },
  ]);
});
