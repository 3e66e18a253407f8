// Finding, counting and deleting runs through the public interfaces, on either database.
import { Brood } from '@brood/client';
import { expect, test } from 'vitest';
import { allMoved } from '../support/history.ts';
import { tool } from '../support/model.ts';
import { allBut, prepareWorld } from '../support/world.ts';

const LONG_TASK = `Audit ${'filler '.repeat(2000)}zebra`;
const METADATA = { ticket: Number.MAX_SAFE_INTEGER, price: 0.1, customer: { name: 'Zoë & Co' }, tags: ['a', 'b'] };
const LONG_METADATA = { note: 'é'.repeat(20_000), batch: 7 };
const ANNOUNCER = 'completion-announcer';

/** `newDatabase` resolves to the URL of an empty one, or to nothing for SQLite. */
export function testFindingWork(newDatabase) {
  test('runs are found and counted alike in Redis and in the database, until they are deleted or expire', async () => {
    const fallbacks = {
      agents: { entries: { main: {}, flaky: { model: { primary: 'local/scripted', fallbacks: ['local/other'] } } } },
    };
    const world = await prepareWorld({ databaseUrl: await newDatabase(), config: fallbacks });
    // Nothing moves without the announcer.
    const { api, url } = await world.inProcess(allBut(ANNOUNCER));
    const admin = new Brood({ url, token: api.token });
    const guest = new Brood({ url, token: (await api.ok('POST', '/v1/tokens', { name: 'guest' })).token });
    world.model.on(/Audit|总结/, (call) => call.reply(call.task.includes('Audit') ? 'Walrus found' : '東京と京都'));
    world.model.on('Unlucky', (call) => (call.body.model === 'other' ? call.reply('Fine') : call.fail(503)));
    const before = Date.now() - 1000;

    const long = await admin.run({ task: LONG_TASK, metadata: LONG_METADATA, model: 'local/other' });
    const own = await guest.run({
      task: '总结季度报告',
      label: 'Café audit',
      metadata: METADATA,
      idempotencyKey: 'clé',
    });
    const older = await api.ok('POST', '/v1/sessions', { label: 'École' });
    const unlucky = await (await admin.start('Unlucky', { agentId: 'flaky' })).result();
    const live = await admin.spawn({ task: 'Live zebra', metadata: { batch: 7 } });
    (await world.model.next('Live')).reply(tool('ls'), { usage: [7, 3] });
    await world.model.next('Live');

    await api.ok('POST', `/v1/sessions/${older.sessionKey}/reset`);

    const searches = [
      [admin, { q: 'ZEBRA' }, [live, long]],
      [admin, { q: 'audit' }, [own, long]],
      [admin, { q: 'walrus audit' }, [long]],
      [admin, { q: '季度报告 cafe 京都' }, [own]],
      [admin, { q: '東京都' }, []],
      [admin, { q: '" OR * --' }, []],
      [admin, { q: 'zebra', status: 'running' }, [live]],
      [admin, { metadata: { batch: 7 } }, [live, long]],
      [admin, { metadata: { ticket: METADATA.ticket, 'customer.name': 'Zoë & Co', tags: 'b' } }, [own]],
      [admin, { idempotencyKey: 'clé' }, [own]],
      [admin, { principal: 'guest' }, [own]],
      [admin, { model: 'local/other', deliveryStatus: 'not_required' }, [unlucky, long]],
      [admin, { since: new Date(own.createdAt), until: unlucky.createdAt }, [own]],
      [admin, { until: before }, []],
      [guest, { q: 'audit' }, [own]],
      [guest, { metadata: { batch: 7 } }, []],
      [guest, { principal: 'admin' }, []],
    ];
    const usage = () =>
      Promise.all([admin.usage({ groupBy: ['principal', 'model'] }), guest.usage({ groupBy: ['day'] })]);
    async function readAll() {
      for (const [client, query, expected] of searches) {
        const found = await Array.fromAsync(client.runs(query), ({ runId }) => runId);
        expect(found, JSON.stringify(query)).toEqual(expected.map(({ runId }) => runId));
      }
      const totalOf = async (client, query) =>
        (await client.request('GET', `/v1/runs?total=true&limit=1&${query}`)).total;
      const totals = ['', 'q=audit', 'q=東京都', 'status=running', 'model=local/other'].map((query) =>
        totalOf(admin, query),
      );
      expect(await Promise.all([...totals, totalOf(guest, '')])).toEqual(
        [4, 2, 0, 1, 2, 1].map((count) => ({ count, exact: true })),
      );
      const keysOf = async (client, query) =>
        (await client.request('GET', `/v1/sessions?kind=listed&order=used&${query}`)).sessions.map(
          ({ sessionKey }) => sessionKey,
        );
      expect(await keysOf(admin, '')).toEqual([older.sessionKey, unlucky.sessionKey]);
      expect([await keysOf(admin, 'q=ECOL'), await keysOf(guest, '')]).toEqual([[older.sessionKey], []]);
      const { buckets } = await api.ok('GET', '/v1/fleet/activity');
      expect(buckets.reduce((sum, { done }) => sum + done, 0)).toBe(3);
      expect(buckets.some(({ durationMs }) => durationMs)).toBe(true);
      const list = await Array.fromAsync(admin.runs());
      return { list, whole: await admin.getRun(long.runId, { wholeTask: true }), usage: await usage() };
    }
    const inRedis = await readAll();
    expect(inRedis).toMatchObject({
      list: [{ model: 'local/scripted' }, {}, { principal: 'guest', metadata: METADATA }, { metadataOmitted: true }],
      whole: { task: LONG_TASK, metadata: LONG_METADATA },
      usage: [
        {
          groups: [
            { principal: 'admin', model: 'local/other', runs: 1, totalTokens: 220 },
            { principal: 'admin', model: 'local/scripted', runs: 2, totalTokens: 10 },
            { principal: 'guest', model: 'local/scripted', runs: 1, totalTokens: 110 },
          ],
          total: { runs: 4, inputTokens: 307, outputTokens: 33 },
        },
        { groups: [{ day: new Date(own.createdAt).toISOString().slice(0, 10) }], total: { runs: 1 } },
      ],
    });
    expect(inRedis.list[3].metadata).toBeUndefined();

    const announcer = await world.inProcess([ANNOUNCER]);
    await allMoved(world);
    expect(await world.redis.keys('{brood}:run:*')).toEqual([`{brood}:run:${live.runId}`]);
    expect(await readAll()).toEqual(inRedis);

    for (const query of ['runs?since=yesterday', 'runs?cursor=__8', `runs?q=${'a'.repeat(300)}`, 'usage?groupBy=week'])
      expect((await api.request('GET', `/v1/${query}`)).body.error).toContain(/\?(\w+)/.exec(query)[1]);
    await expect(guest.usage({ principal: 'admin' })).rejects.toMatchObject({ code: 'scope_required' });
    await expect(guest.deleteRun(long.runId)).rejects.toMatchObject({ code: 'not_found' });
    await guest.deleteRun(own.runId);
    const isGone = async (path) => (await api.request('GET', path)).status === 404;
    for (const settle of [() => {}, () => allMoved(world)]) {
      await settle();
      expect(await isGone(`/v1/runs/${own.runId}`)).toBe(true);
      expect(await Array.fromAsync(guest.runs({ q: 'audit' }))).toEqual([]);
    }
    expect(await isGone(`/v1/sessions/${own.sessionKey}`)).toBe(true);

    await announcer.stop();
    await world.inProcess([ANNOUNCER], { history: { runDays: 1e-6, conversationDays: 1e-6 } });
    await expect.poll(() => isGone(`/v1/sessions/${unlucky.sessionKey}`)).toBe(true);
    expect(await Array.fromAsync(admin.runs())).toMatchObject([{ runId: live.runId }]);
    expect(await usage()).toEqual(inRedis.usage);
  });
}
