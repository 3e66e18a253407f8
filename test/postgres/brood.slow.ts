import { spawnSync } from 'node:child_process';
import { expect, onTestFinished, test } from 'vitest';
import { testMovedWork } from '../history/moved-work.ts';
import { finish, lead } from '../support/delegation.ts';
import { allMoved } from '../support/history.ts';
import { spawn, yieldTurn } from '../support/model.ts';
import { startPostgres } from '../support/postgres.ts';
import { ADMIN_TOKEN, BROOD_BIN, prepareWorld, startWorld } from '../support/world.ts';

async function newServer() {
  const server = await startPostgres();
  onTestFinished(server.stop);
  return server;
}

testMovedWork(async () => (await newServer()).url);

test.each([
  ['killed', 'kill', 'restart'],
  ['frozen', 'freeze', 'thaw'],
])('while the database is %s, live work goes on, and the rest waits for it', async (_, begin, end) => {
  const server = await newServer();
  const world = await startWorld({ databaseUrl: server.url });
  const { api, model, redis } = world;
  const [{ add }, out] = [await world.producer(), world.consumer('out')];
  const keyed = (path, key, body) => api.request('POST', path, body, { 'idempotency-key': key });
  const { body: old } = await keyed('/v1/spawns', 'old', { task: 'Old' });
  await finish(world, 'Old');
  await allMoved(world);
  const resumed = await api.send(old.childSessionKey, 'Again');
  const follower = await api.send(old.childSessionKey, 'And again', { queueMode: 'followup' });
  const [resumedCall, doomed] = [await model.next('Old'), await api.spawn('Doomed')];
  await server[begin]();

  const root = await lead(world, spawn('Ann'), yieldTurn());
  (await model.next('Ann')).reply('Done');
  (await model.next('Lead')).reply('All done');
  expect(await api.ended(root.runId)).toMatchObject({ result: 'All done' });
  expect((await keyed(`/v1/runs/${doomed.runId}/cancel`, 'cancel')).body).toMatchObject({ status: 'cancelled' });
  resumedCall.reply('Once more');
  expect(await api.ended(resumed.runId)).toMatchObject({ status: 'done' });
  await api.reaches(follower.runId, { status: 'waiting', waitingFor: 'history' });
  // Only the database knows whether a key is new.
  for (const key of ['old', 'new'])
    expect(await keyed('/v1/spawns', key, { task: 'Old' })).toMatchObject({
      status: 503,
      body: { code: 'unavailable' },
    });
  expect((await api.request('GET', `/v1/runs/${old.runId}`)).status).toBe(503);
  const job = add('spawn', { task: 'Queued', deliverTo: { queue: 'out' } }, { jobId: 'job' });
  model.on(/Old|Queued/, (call) => call.reply(call.said.join()));
  await server[end]();

  expect((await api.ended(follower.runId)).result).toMatch(/Old.*Again.*And again/s);
  await out.until({ runId: (await job).runId, status: 'done' });
  expect((await keyed('/v1/spawns', 'old', { task: 'Old' })).body).toEqual(old);
  await expect.poll(() => redis.keys('{brood}:run:*')).toEqual([]);
});

test('`BROOD_DATABASE_URL` is used by the command line, and `doctor` reports a process without it', async () => {
  const { url } = await newServer();
  const world = await prepareWorld();
  const { api, kill } = await world.launch(undefined, { env: { BROOD_DATABASE_URL: url } });
  const { runId } = await api.spawn('Ann');
  await finish({ ...world, api }, 'Ann');
  await allMoved(world);
  await kill();

  const withSqlite = await world.launch('gateway');
  const withPostgres = await world.launch('gateway', { env: { BROOD_DATABASE_URL: url } });
  expect((await withSqlite.api.request('GET', `/v1/runs/${runId}`)).status).toBe(503);
  const doctor = spawnSync(process.execPath, [BROOD_BIN, 'doctor', '--json', '--url', withSqlite.api.url], {
    env: { ...process.env, BROOD_TOKEN: ADMIN_TOKEN, BROOD_DATA_DIR: world.dataDir },
  });
  expect(JSON.parse(doctor.stdout)).toContainEqual(expect.objectContaining({ check: 'history', status: 'fail' }));
  expect(await withPostgres.api.run(runId)).toMatchObject({ result: 'Ann done' });
});
