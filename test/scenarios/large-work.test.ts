// Memory is bounded in bytes. `npm run bench -- memory` has the same cases at full size.
import { expect, test } from 'vitest';
import { spawn, yieldTurn } from '../support/model.ts';
import { startWorld } from '../support/world.ts';

const long = (name, chars = 300_000) => `${name} ${'x'.repeat(chars)} end of ${name}`;

/** How many bytes Redis sends while `act` runs. */
async function bytesRead(redis, act) {
  const sent = async () => Number(/total_net_output_bytes:(\d+)/.exec(await redis.info('stats'))[1]);
  const before = await sent();
  await act();
  return (await sent()) - before;
}

test('lists read no long task, result or metadata, and whoever needs one gets all of it', async () => {
  const { api, model, redis, consumer } = await startWorld();
  const metadata = long('metadata', 60_000);
  const [task, result] = [long('Task'), long('Result')];
  model.on('Task', (call) => call.reply(call.task === task ? result : 'The task was cut.'));
  model.on('Lead', (call) =>
    call.step === 0 ? call.reply(spawn(task, { taskName: 'child' }), yieldTurn()) : call.reply('Done.'),
  );
  const lead = await api.start('Lead');
  const { runId } = await api.spawn(task, { metadata, deliverTo: { queue: 'results' } });
  expect(await consumer('results').until({ runId })).toMatchObject({ result, metadata });
  await api.ended(lead.runId);
  await api.reaches(runId, { result, deliveryStatus: 'delivered' });

  const read = await bytesRead(redis, async () => {
    expect((await api.ok('GET', '/v1/runs')).runs).toHaveLength(3);
    expect((await api.tool(lead.sessionKey, 'subagents', { action: 'list' })).tasks).toHaveLength(1);
    await api.ok('GET', '/v1/fleet/activity');
  });

  expect(read).toBeLessThan(metadata.length);
  expect(await api.tool(lead.sessionKey, 'subagents', { action: 'result', target: 'child' })).toMatchObject({
    totalChars: result.length,
  });
});

test('the retry of a run that never started has its whole long task', async () => {
  const { api, model } = await startWorld();
  const { sessionKey } = await api.start('First');
  const first = await model.next('First');
  const message = long('Second');
  const { runId } = await api.send(sessionKey, message, { queueMode: 'followup' });
  await api.cancel(runId);

  await api.ok('POST', `/v1/runs/${runId}/retry`, {});
  first.reply('Done.');

  expect((await model.next()).said.at(-1).endsWith(message)).toBe(true);
});
