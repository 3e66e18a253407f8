// What Brood must do with work that has moved, on either database.
import { expect, test } from 'vitest';
import { allRuns, finish, lead, runOf } from '../support/delegation.ts';
import { allMoved } from '../support/history.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { startWorld } from '../support/world.ts';

const LONG = 'long '.repeat(1000);
const textsOf = async (api, key) => (await api.history(key)).flatMap(({ text }) => text || []);
const keyed = (api, body) => api.request('POST', '/v1/spawns', body, { 'idempotency-key': 'key' });

/** Every page, one run at a time, and the next only after `between`. */
async function paged(api, path, between = async () => {}) {
  const ids = [];
  for (let cursor = ''; cursor !== undefined; await between()) {
    const { runs, sessions, nextCursor } = await api.ok('GET', `${path}&limit=2${cursor && `&cursor=${cursor}`}`);
    ids.push(...(runs?.map(({ runId }) => runId) ?? sessions.map(({ sessionKey }) => sessionKey)));
    cursor = nextCursor;
  }
  return ids;
}

/** `newDatabase` resolves to the URL of an empty one, or to nothing for SQLite. */
export function testMovedWork(newDatabase) {
  test('settled work reads the same once it has moved, and whatever changes it brings it back', async () => {
    const swarm = { maxTotalPerGroup: 1 };
    const world = await startWorld({ databaseUrl: await newDatabase(), config: { tools: { swarm } } });
    const { api, model, redis } = world;
    const guest = await world.as('guest');
    const collector = { collect: true, groupId: 'named' };
    const root = await lead(world, spawn('Fork', { context: 'fork' }), spawn('Collector', collector), yieldTurn());
    const fork = await finish(world, 'Fork');
    await finish(world, 'Collector');
    (await model.next('Lead')).reply(LONG);
    const failing = { task: `Failing ${LONG}`, budget: { tokens: 1e6 } };
    const { body: receipt } = await keyed(api, failing);
    (await model.next('Failing')).reply(tool('ls'));
    (await model.next('Failing')).fail(400);
    const own = await guest.spawn('Own');
    (await model.next('Own')).reply('Done');
    await Promise.all([root, receipt, own].map(({ runId }) => api.ended(runId)));
    const live = await api.start('Live');
    const readAll = async () => ({
      runs: await Promise.all((await allRuns(api)).map(({ runId }) => runId !== live.runId && api.run(runId))),
      lists: await Promise.all(
        ['status=failed', 'status=done', `treeId=${root.runId}`, `sessionKey=${root.sessionKey}`, 'agentId=main'].map(
          (filter) => paged(api, `/v1/runs?${filter}`),
        ),
      ),
      sessions: await Promise.all(['listed', 'hidden'].map((kind) => paged(api, `/v1/sessions?kind=${kind}`))),
      guests: await paged(guest, '/v1/runs?'),
      history: await api.history(fork.sessionKey),
      children: await api.tool(root.sessionKey, 'subagents', {}),
      receipt: (await keyed(api, failing)).body,
    });
    const before = await readAll();
    expect(before).toMatchObject({ guests: [own.runId], children: { total: 2 }, receipt });

    const acrossTheMove = await paged(api, '/v1/runs?', () => allMoved(world));

    expect(await redis.keys('{brood}:run:*')).toEqual([`{brood}:run:${live.runId}`]);
    expect(await redis.keys('{brood}:session:*')).toEqual([`{brood}:session:${live.sessionKey}`]);
    expect(acrossTheMove).toEqual(before.lists.at(-1));
    expect(await readAll()).toEqual(before);
    expect((await keyed(api, { task: 'Another' })).status).toBe(409);

    // A group's total, a budget's spending and a long task come back with their records.
    const another = await api.tool(root.sessionKey, 'sessions_spawn', { task: 'More', ...collector });
    expect(another).toMatchObject({ code: 'max_group_total' });
    const spent = (await api.run(receipt.runId)).treeUsage.totalTokens;
    const retry = await api.ok('POST', `/v1/runs/${receipt.runId}/retry`);
    (await model.next('Failing')).reply('Done');
    const { usage, treeUsage } = await api.ended(retry.runId);
    expect([spent > 0, treeUsage.totalTokens]).toEqual([true, spent + usage.totalTokens]);

    // A fork keeps its history when its parent is deleted.
    await api.ok('DELETE', `/v1/sessions/${root.sessionKey}`);
    expect((await api.request('GET', `/v1/sessions/${root.sessionKey}`)).status).toBe(404);
    await api.send(fork.sessionKey, 'Again');
    (await model.next('Fork')).reply('Still here');
    await api.ok('POST', `/v1/sessions/${own.childSessionKey}/reset`);
    await runOf(api, 'Again', { status: 'done' });
    await allMoved(world);

    expect((await api.request('GET', `/v1/sessions/${root.sessionKey}`)).status).toBe(404);
    expect(await textsOf(api, fork.sessionKey)).toEqual(['Lead', 'Fork', 'Fork done', 'Again', 'Still here']);
    expect(await textsOf(api, own.childSessionKey)).toEqual([]);
    expect(await api.run(receipt.runId)).toMatchObject({ retriedBy: retry.runId, treeUsage });
  });
}
