import { Brood } from '@brood/client';
import { expect, onTestFinished, test } from 'vitest';
import { cliIn } from '../cli/processes.ts';
import { startWorld } from '../support/world.ts';

const EVERY_SECOND = '* * * * * *';
const YEARLY = { cron: '0 9 1 1 *', spawn: { task: 'Rare' } };
const pathOf = ({ scheduleId }) => `/v1/schedules/${scheduleId}`;

test('each tick has one run as its creator, or says why not, and a schedule ends with its token', async () => {
  const world = await startWorld({ config: { schedules: { minIntervalSeconds: 1 } } });
  const { api, model, brood, consumer, as } = world;
  await world.inProcess(['spawn-admission']);
  const [ann, out] = [await as('ann', { deliverTo: [{ queue: 'out' }] }), consumer('out')];
  model.on('Quick', (call) => call.reply('Done'));
  const every = (by, spawn, fields = {}) => by.ok('POST', '/v1/schedules', { cron: EVERY_SECOND, spawn, ...fields });
  const runsOf = async ({ scheduleId }) =>
    (await api.ok('GET', '/v1/runs')).runs.filter((run) => run.scheduleId === scheduleId).reverse();
  const { sessionKey } = await api.ok('POST', '/v1/sessions', {});
  const delivered = { deliverTo: { queue: 'out' }, metadata: { report: 7 } };

  const quick = await every(ann, { task: 'Quick', ...delivered }, { overlap: 'allow' });
  const slow = await every(ann, { task: 'Slow' });
  const orphan = await every(api, { task: 'Slow', requesterSessionKey: sessionKey, ...delivered }, { paused: true });
  await api.ok('DELETE', `/v1/sessions/${encodeURIComponent(sessionKey)}`);
  await api.ok('PATCH', pathOf(orphan), { paused: false });

  const first = await out.until({ scheduleId: quick.scheduleId });
  const second = await out.until({
    scheduleId: quick.scheduleId,
    startAt: expect.toSatisfy((at) => at > first.startAt),
  });
  expect(second).toMatchObject({ type: 'completed', result: 'Done', metadata: { report: 7 } });
  expect(await ann.run(second.runId)).toMatchObject({ status: 'done' });
  await out.until({ type: 'refused', scheduleId: orphan.scheduleId, code: 'not_found', metadata: { report: 7 } });
  expect((await api.ok('GET', pathOf(orphan))).lastTick).toMatchObject({ outcome: 'refused', code: 'not_found' });
  await expect
    .poll(() => ann.ok('GET', pathOf(slow)))
    .toMatchObject({ lastTick: { outcome: 'skipped', code: 'overlap' }, lastRun: { status: 'running' } });

  await api.ok('DELETE', '/v1/tokens/ann');
  await api.ok('PATCH', pathOf(orphan), { paused: true });
  await expect.poll(() => runsOf(slow)).toMatchObject([{ code: 'revoked' }]);
  expect((await api.ok('GET', '/v1/schedules')).schedules).toMatchObject([{ scheduleId: orphan.scheduleId }]);
  const ticks = (await runsOf(quick)).map(({ startAt }) => startAt);
  expect(ticks).toEqual([...new Set(ticks)]);
  await expect.poll(() => brood.store.queues.internal('spawn-admission-schedules').getJobSchedulers()).toEqual([]);
});

test('a schedule is checked when it is made, bounded in number, and seen only by whom its runs would be', async () => {
  const { api, as } = await startWorld({ config: { schedules: { maxPerPrincipal: 2 } } });
  const [ann, bob] = [await as('ann', { models: ['local/scripted'], deliverTo: [{ webhook: '*' }] }), await as('bob')];
  const reader = await as('reader', { scopes: ['operator.read'] });
  const post = (by, fields = {}, headers = {}) =>
    by.request('POST', '/v1/schedules', { ...YEARLY, ...fields }, headers);
  const refusals = [
    [{ cron: 'daily' }, 400, /^cron: "daily"/],
    [{ cron: '*/30 * * * * *' }, 400, /minIntervalSeconds/],
    [{ timeZone: 'Berlin' }, 400, /^timeZone: "Berlin"/],
    [{ spawn: { task: 'T', agentId: 'nobody' } }, 400, /^spawn: agentId/],
    [{ spawn: { task: 'T', startAt: Date.now() } }, 400, /^spawn\.startAt/],
    [{ spawn: { task: 'T', deliverTo: { webhook: 'none' } } }, 400, /^spawn: deliverTo/],
    [{ spawn: { task: 'T'.repeat(200_000) } }, 400, /^spawn: must be at most/],
    [{ spawn: { task: 'T', model: 'local/other' } }, 400, /^spawn: model/],
  ];
  for (const [fields, status, error] of refusals)
    expect(await post(ann, fields)).toMatchObject({ status, body: { error: expect.stringMatching(error) } });
  const inexact = '{"cron":"@daily","spawn":{"task":"T","metadata":{"id":12345678901234567891}}}';
  expect((await ann.request('POST', '/v1/schedules', inexact)).body.error).toMatch(/^spawn\.metadata\.id/);
  expect((await post(reader)).body.code).toBe('scope_required');

  const keyed = async () => (await post(ann, { timeZone: 'Asia/Tokyo' }, { 'idempotency-key': 'k' })).body;
  const own = await keyed();
  expect(await keyed()).toEqual(own);
  expect(new Date(own.nextTickAt).toISOString()).toMatch(/-01-01T00:00:00/);
  const racing = await Promise.all([post(ann), post(ann), post(ann)]);
  expect(racing.map(({ body }) => body.code).sort()).toEqual(['max_schedules', 'max_schedules', undefined]);
  expect((await api.ok('GET', '/v1/runs')).runs).toEqual([]);

  const statuses = (by) =>
    Promise.all(
      [['GET'], ['PATCH', {}], ['DELETE']].map(
        async ([method, body]) => (await by.request(method, pathOf(own), body)).status,
      ),
    );
  expect(await statuses(bob)).toEqual([404, 404, 404]);
  expect(await statuses(reader)).toEqual([200, 403, 403]);
  expect((await bob.ok('GET', '/v1/schedules')).schedules).toEqual([]);
  const { nextCursor } = await reader.ok('GET', '/v1/schedules?limit=1');
  expect((await ann.ok('GET', `/v1/schedules?cursor=${nextCursor}`)).schedules).toEqual([own]);
  // It stays its creator's, whoever changes it.
  const widened = await api.request('PATCH', pathOf(own), { spawn: { task: 'T', model: 'local/other' } });
  expect(widened.body.code).toBe('unknown_model');
});

test('a producer and the command line make, change and delete schedules', async () => {
  const world = await startWorld();
  const { brood, json } = await cliIn(world);
  const producer = new Brood({ redis: world.redisUrl });
  onTestFinished(() => producer.close());

  const { scheduleId } = await producer.schedules.create({ ...YEARLY, maxDelaySeconds: 60 });
  const changed = await producer.schedules.update(scheduleId, { cron: '@daily', maxDelaySeconds: null });
  expect(changed).toMatchObject({ principal: 'queue', cron: '@daily', spawn: YEARLY.spawn });
  expect(changed).not.toHaveProperty('maxDelaySeconds');
  const [added, paused] = await Promise.all([
    json(['schedule', 'add', '0 9 * * MON', 'Report', '--time-zone', 'Asia/Tokyo', '--timeout', '5']),
    json(['schedule', 'pause', scheduleId.slice(0, 8)]),
  ]);
  expect(added.spawn).toEqual({ task: 'Report', runTimeoutSeconds: 5 });
  expect(paused.paused).toBe(true);
  await producer.schedules.delete(scheduleId);
  expect((await brood(['schedule', 'ls'])).stdout).toMatch(
    /^\S+\t0 9 \* \* MON\tAsia\/Tokyo\t\S+ 09:00:00\t-\tReport\n$/,
  );
});
