import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { allRuns, answersIn, finish, lead, runOf } from '../support/delegation.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { cuttingProxy, hangingCommand, listening } from '../support/outside.ts';
import { startDurableRedis } from '../support/redis.ts';
import { prepareWorld, startWorld } from '../support/world.ts';

async function durableRedis() {
  const redis = await startDurableRedis();
  onTestFinished(redis.stop);
  return redis;
}

test('what was acknowledged survives kill -9 of Redis, and its restart costs no executor its turn', async () => {
  const server = await durableRedis();
  const world = await prepareWorld({ redisUrl: server.url });
  const { model } = world;
  const { api, child } = await world.launch();
  const readiness = async () => (await fetch(`${api.url}/readyz`)).status;
  const { runId } = await lead({ api, model }, spawn('Ann'), spawn('Bob'), spawn('Cy'), yieldTurn());
  const [ann, bob] = await Promise.all(['Ann', 'Bob', 'Cy'].map((task) => model.next(task)));
  await api.cancel((await runOf(api, 'Cy')).runId);
  await api.send((await runOf(api, 'Bob')).sessionKey, 'A steer');
  await world.inProcess(['run-executor']);
  const spawned = await api.spawn('Di');

  await server.kill();
  await expect.poll(readiness).toBe(503);
  ann.reply('Answered in the outage');
  // The other executor is back first, and finds this one without a connection.
  child.kill('SIGSTOP');
  await server.restart();
  const runIdOfRedis = /run_id:(\w+)/.exec(await world.redis.info('server'))[1];
  await expect.poll(() => world.redis.get('{brood}:server')).toBe(runIdOfRedis);
  child.kill('SIGCONT');
  await expect.poll(readiness).toBe(200);

  await finish({ api, model }, 'Di');
  bob.reply('Before the steer');
  const steered = await model.next('Bob');
  steered.reply(steered.said.at(-1));
  const woken = await model.next('Lead');
  expect(woken.results).toMatchObject([
    { result: 'Answered in the outage' },
    { result: 'A steer' },
    { status: 'cancelled' },
  ]);
  woken.reply('Done');
  for (const id of [runId, spawned.runId]) expect(await api.ended(id)).toMatchObject({ status: 'done' });
  expect(['Lead', 'Ann', 'Bob', 'Cy'].map((task) => model.calls(task).length)).toEqual([2, 1, 2, 1]);
});

test('an executor that is cut off for its lease kills its commands, and goes on when Redis is back', async () => {
  const server = await durableRedis();
  const world = await startWorld({ redisUrl: server.url, config: { executor: { leaseSeconds: 2 } } });
  const { command, started } = hangingCommand(world.workspace);
  const { runId } = await lead(world, tool('exec', { command }));
  const { died } = await started();

  await server.kill();
  await died;
  await server.restart();

  const next = await world.model.next('Lead');
  expect(next.toolResults).toEqual([expect.stringMatching(/killed/i)]);
  // A turn needs one connection, and the gateway both.
  await expect.poll(() => world.brood.store.isReady()).toBe(true);
  next.reply('Done');
  expect(await world.api.ended(runId)).toMatchObject({ status: 'done' });
});

test('a commit whose reply is lost with its connection takes effect once', async () => {
  const marks = ['Your task follows', 'yielded', 'Ann done', 'Sub-agent results', 'The last word'];
  const proxy = await cuttingProxy((await durableRedis()).url, marks);
  const world = await startWorld({ redisUrl: proxy.url });
  const { api, model } = world;
  const { runId, sessionKey } = await lead(world, spawn('Ann'), yieldTurn());

  await api.reaches(runId, { status: 'waiting' });
  (await model.next('Ann')).reply('Ann done');
  const woken = await model.next('Lead');
  woken.reply('The last word');

  expect(await api.ended(runId)).toMatchObject({ status: 'done', treeUsage: { totalTokens: 330, unknownTokens: 0 } });
  expect(proxy.cut).toEqual(marks);
  expect(answersIn(woken)).toEqual(['Ann done']);
  const history = await api.history(sessionKey);
  expect(history.map(({ kind, role }) => kind ?? role).join()).toBe('message,assistant,tool,tool,results,assistant');
  expect([(await allRuns(api)).length, model.calls().length]).toEqual([2, 3]);
});

test('a batch that a dead connection delivers after later ones is refused', async () => {
  const { api, model, redis } = await startWorld();
  const monitor = await redis.monitor();
  onTestFinished(() => monitor.disconnect());
  const taking = new Promise((resolve) =>
    monitor.on('monitor', (_, words) => words.some((word) => word.includes('["take"')) && resolve(words)),
  );
  await api.spawn('Ann');
  await model.next('Ann');

  await expect(redis.call(...(await taking))).rejects.toThrow('STALE');
});

test('work goes on when Redis forgets its scripts at every step', async () => {
  const world = await startWorld();
  const { model, redis } = world;
  const { add } = await world.producer();
  const out = world.consumer('out');
  model.on(/./, async (call) => {
    await redis.script('FLUSH');
    if (call.task === 'Ann') call.reply('Ann done');
    else call.reply(...(call.step === 0 ? [spawn('Ann'), yieldTurn()] : answersIn(call)));
  });

  await add('spawn', { task: 'Lead', deliverTo: { queue: 'out' } });

  expect(await out.until()).toMatchObject({ status: 'done', result: 'Ann done' });
  expect(model.calls()).toHaveLength(3);
});

test('the heartbeat goes on after a connection that closes before it is ready', async () => {
  const redisPort = Number(new URL((await durableRedis()).url).port);
  const clients = [];
  let hasServer = true;
  const balancer = createServer((client) => {
    clients.push(client.on('error', () => {}));
    if (hasServer) client.pipe(connect(redisPort, '127.0.0.1').on('error', () => {})).pipe(client);
  });
  const { fleet } = (await startWorld({ redisUrl: `redis://${await listening(balancer)}` })).brood.store;
  const dropAll = () => clients.splice(0).map((client) => client.destroy());

  hasServer = false;
  const dropped = dropAll().length;
  await expect.poll(() => clients.filter(({ bytesRead }) => bytesRead > 0).length).toBeGreaterThanOrEqual(dropped);
  const beat = fleet.tick().then(() => 'answered');
  hasServer = true;
  dropAll();

  expect(await beat).toBe('answered');
});
