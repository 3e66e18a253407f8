import { expect, test } from 'vitest';
import { apiAt } from '../support/api.ts';
import { spawn, tool } from '../support/model.ts';
import { startWorld } from '../support/world.ts';

test("a producer's spawn is the named guest's, down to its descendants' jobs, and the producer still controls it", async () => {
  const config = {
    queueTools: { lookup: { queue: 'calls', description: 'A tool.', parameters: { type: 'object' } } },
    principals: { guest: { tools: ['lookup'] } },
    schedules: { minIntervalSeconds: 1 },
  };
  const world = await startWorld({ config });
  const { api, model } = world;
  const [producer, results, calls] = [await world.producer(), world.consumer('results'), world.consumer('calls')];
  const fields = { principal: 'acme', deliverTo: { queue: 'results' }, metadata: { order: 7 } };

  const { runId, childSessionKey: sessionKey } = await producer.add('spawn', { task: 'Top', ...fields });
  (await model.next('Top')).reply(spawn('Below'));
  (await model.next('Below')).reply(tool('lookup'));
  expect(await calls.until()).toMatchObject({ principal: 'acme', metadata: { order: 7 } });

  expect(await producer.add('cancel', { runId, principal: 'globex' })).toMatchObject({ code: 'not_found' });
  expect(await producer.add('send', { sessionKey, message: 'More' })).toMatchObject({ runId });
  expect(await producer.add('cancel', { runId })).toMatchObject({ status: 'cancelled' });
  expect(await results.until({ runId })).toMatchObject({ principal: 'acme', metadata: { order: 7 } });
  const retried = await producer.add('retry', { runId });

  const acme = await world.as('acme');
  expect(await acme.run(retried.runId)).toMatchObject({ principal: 'acme', retryOf: runId });
  const own = await acme.spawn('Her own');
  expect(await producer.add('cancel', { runId: own.runId })).toMatchObject({ code: 'not_found' });

  // The producer's destinations do not pass to a guest that rewrites the schedule.
  const { principal, ...scheduled } = { task: 'Daily', ...fields };
  model.on('Daily', (call) => call.reply('Done'));
  const { scheduleId } = await producer.add('schedule', { cron: '* * * * * *', spawn: { ...scheduled, principal } });
  expect(await acme.ok('GET', `/v1/schedules/${scheduleId}`)).toMatchObject({ principal: 'acme' });
  expect(await results.until({ scheduleId })).toMatchObject({ principal: 'acme', result: 'Done' });
  const rewritten = await acme.request('PATCH', `/v1/schedules/${scheduleId}`, { spawn: scheduled });
  expect(rewritten.body.code).toBe('deliver_to_not_allowed');
  expect(await producer.add('deleteSchedule', { scheduleId })).toMatchObject({ deleted: true });

  await world.as('olga', { scopes: ['operator.write'] });
  await api.ok('DELETE', '/v1/tokens/acme');
  for (const [principal, code] of [
    ['admin', 'principal_not_allowed'],
    ['olga', 'principal_not_allowed'],
    ['acme', 'revoked'],
    ['../x', 'invalid_request'],
  ])
    expect(await producer.add('spawn', { task: 'No', ...fields, principal })).toMatchObject({ code });
  expect(await results.until({ code: 'revoked' })).toMatchObject({ principal: 'acme', metadata: { order: 7 } });
});

test('a name has its rights and its idempotency keys with or without a token, and never more than its caller', async () => {
  const config = {
    agents: { entries: { other: {} } },
    principals: { roles: { small: { models: ['local/other'] } }, queue: { agents: ['main'] } },
  };
  const world = await startWorld({ config });
  const { api } = world;
  const keyed = async (principal) =>
    (await api.request('POST', '/v1/spawns', { task: 'Same', principal }, { 'idempotency-key': 'k' })).body.runId;
  const [first, other, repeat] = [await keyed('acme'), await keyed('globex'), await keyed('acme')];
  expect(repeat).toBe(first);
  expect(await api.run(other)).toMatchObject({ principal: 'globex' });

  expect(await api.ok('PATCH', '/v1/principals/acme', { role: 'small' })).toMatchObject({ hasToken: false });
  const refused = await api.request('POST', '/v1/sessions', { message: 'Hi', principal: 'acme' });
  expect(refused.body.code).toBe('model_not_allowed');
  const minted = await api.ok('POST', '/v1/tokens', { name: 'acme' });
  expect(minted).toMatchObject({ role: 'small', models: ['local/other'] });
  const acme = apiAt(api.url, minted.token);
  expect((await acme.ok('GET', '/v1/runs')).runs.map(({ runId }) => runId)).toEqual([first]);
  expect((await acme.request('POST', '/v1/spawns', { task: 'x', principal: 'globex' })).status).toBe(403);

  const producer = await world.producer();
  const widened = await producer.add('spawn', { task: 'x', agentId: 'other', principal: 'globex' });
  expect(widened.code).toBe('agent_not_allowed');
});
