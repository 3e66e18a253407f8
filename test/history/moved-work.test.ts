import { mkdtemp, rm, stat } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { openSession } from '@brood/shared';
import { Store } from '@brood/store';
import { expect, onTestFinished, test, vi } from 'vitest';

import { finish } from '../support/delegation.ts';
import { allMoved, inSqlite, moved } from '../support/history.ts';
import { isSummarising, tool } from '../support/model.ts';
import { startWorld } from '../support/world.ts';
import { testMovedWork } from './moved-work.ts';

testMovedWork(async () => undefined);

test('a live conversation keeps only its context in Redis, a name that has moved stays taken, and missing history is reported', async () => {
  const world = await startWorld({ files: { 'long.txt': 'A line of text.\n'.repeat(2000) } });
  const { api, model, redis, brood } = world;
  model.on(isSummarising, (call) => call.reply('The gist'));
  const { sessionKey } = await api.start('Work');
  (await model.next('Work')).reply(tool('read', { path: 'long.txt' }));
  (await model.next()).reply(tool('ls'), { usage: [190_000, 10] });
  await model.next();
  const history = await api.history(sessionKey);
  const gone = await api.spawn('Gone');
  // Two slow changes find a name unused. Meanwhile it is taken, and its record moves.
  const slow = [brood.store.change(), brood.store.change()];
  const takeName = [
    (change) => change.add({ type: 'answer', once: { key: 'name', keepMs: 60_000 }, value: 1 }),
    (change) => openSession(change, { key: 'agent:main:main', kind: 'root', agentId: 'main', principalId: 'admin' }),
  ];
  for (const take of takeName) await brood.store.transact(async (change) => take(change));
  await finish(world, 'Gone');
  await allMoved(world);

  for (const [place, change] of slow.entries()) {
    takeName[place](change);
    expect(await brood.store.commit(change)).toEqual({ conflict: 'record' });
  }
  expect(await redis.exists('{brood}:answer:name', '{brood}:session:agent:main:main')).toBe(0);
  expect((await stat(join(world.dataDir, 'history.db'))).mode & 0o777).toBe(0o600);

  const [list] = await redis.keys('{brood}:transcript:*');
  expect((await redis.lrange(list, 0, '-1')).join()).not.toContain('A line of text');
  expect(await api.history(sessionKey)).toEqual(history);

  // A process with another data folder has another database.
  const dataDir = await mkdtemp(join(tmpdir(), 'brood-elsewhere-'));
  const { config } = brood.store;
  const stranger = await Store.connect({ url: world.redisUrl, log: brood.log, name: 'stranger', config, dataDir });
  onTestFinished(() => stranger.close().then(() => rm(dataDir, { recursive: true })));
  await expect(stranger.records.run(gone.runId)).rejects.toThrow('it is not the one that has this Redis');

  // A run whose history is lost fails, and is not tried for ever.
  inSqlite(world, 'delete from entries');
  const { runId } = await api.send(gone.childSessionKey, 'Again');
  const skipBackoff = () => redis.zadd('{brood}:retries:run-executor', 'XX', 0, runId);
  await expect
    .poll(() => skipBackoff().then(() => api.run(runId)))
    .toMatchObject({ status: 'failed', code: 'crash_loop' });
});

test('a session that is woken between its write and its removal stays whole, and holds back no other', async () => {
  const world = await startWorld();
  const { api, model, redis, brood } = world;
  const { history } = brood.store;
  const [beginEpoch, write] = [history.beginEpoch.bind(history), history.write.bind(history)];
  const allDue = Promise.withResolvers();
  vi.spyOn(history, 'beginEpoch').mockImplementation(() => allDue.promise.then(beginEpoch));
  const tasks = ['Woken', 'Second', 'Third'];
  const started = await Promise.all(tasks.map((task) => api.start(task)));
  for (const task of tasks) (await model.next(task)).reply('Done');
  await Promise.all(started.map(({ runId }) => api.ended(runId)));
  const [woken, ...others] = started;
  const written = vi.spyOn(history, 'write').mockImplementationOnce(async (epoch, batch) => {
    const isWritten = await write(epoch, batch);
    await api.send(woken.sessionKey, 'Again');
    return isWritten;
  });

  await redis.zadd('{brood}:moves', ...started.flatMap(({ sessionKey }) => [0, sessionKey]));
  allDue.resolve();
  for (const { sessionKey } of others) await moved(world, sessionKey);

  expect(written.mock.calls[0][1].sessions).toHaveLength(3);
  expect(await redis.keys('{brood}:session:*')).toEqual([`{brood}:session:${woken.sessionKey}`]);
  (await model.next('Woken')).reply('Done again');
  await moved(world, woken.sessionKey);
  const texts = async ({ sessionKey }) => (await api.history(sessionKey)).map(({ text }) => text);
  expect(await Promise.all(started.map(texts))).toEqual([
    ['Woken', 'Done', 'Again', 'Done again'],
    ['Second', 'Done'],
    ['Third', 'Done'],
  ]);
});
