import { Brood } from 'brood/client';
import { expect, onTestFinished, test } from 'vitest';
import { png } from '../../packages/media/src/testing/samples.ts';
import { allRuns, lead, runOf } from '../support/delegation.ts';
import { inSqlite } from '../support/history.ts';
import { spawn, yieldTurn } from '../support/model.ts';
import { startWorld } from '../support/world.ts';
import { erase, placesOf } from './find-text.ts';

const SECRET = 'zebra-quartz-marked';
const models = [{ id: 'scripted', contextWindow: 200_000, input: ['text', 'image'] }];

test('runs and sessions are erased, and whatever was waiting for them goes on', async () => {
  const world = await startWorld({ config: { models: { providers: { local: { models } } } } });
  const { api, model, redis, redisUrl } = world;
  const producer = new Brood({ redis: redisUrl });
  onTestFinished(() => producer.close());
  const say = async (sending, reply) => {
    const sent = await sending;
    (await model.next('Kept')).reply(reply);
    await api.ended(sent.runId);
    return sent;
  };

  // One turn, with its retry, in the middle of a conversation that has moved to the database.
  const { sessionKey } = await say(api.start('Kept first'), 'Kept answer');
  const attachments = [{ name: `${SECRET}.png`, content: (await png(8, 8)).toString('base64'), encoding: 'base64' }];
  const middle = await api.send(sessionKey, SECRET, { attachments });
  (await model.next('Kept')).stream(SECRET);
  await api.cancel(middle.runId);
  await say(api.ok('POST', `/v1/runs/${middle.runId}/retry`), `${SECRET} answer`);
  await say(api.send(sessionKey, 'Kept last'), 'Kept answer');

  // A child whose parent waits for it, a producer's run, and a session with a live child and grandchild.
  const parent = await api.spawn('Parent');
  const parentCall = await model.next('Parent');
  parentCall.reply(spawn('Child'), yieldTurn());
  (await model.next('Child')).stream(SECRET);
  const child = await runOf(api, 'Child');
  await api.send(child.sessionKey, `Steer ${SECRET}`);
  const awaited = await producer.spawn({ task: `Hanging ${SECRET}`, metadata: { SECRET } });
  const root = await api.send('agent:main:main', `Root ${SECRET}`, { deliverTo: { queue: 'out' } });
  (await model.next('Root')).reply(spawn(`Upper ${SECRET}`, { context: 'fork' }), yieldTurn());
  (await model.next('Upper')).reply(spawn(`Lower ${SECRET}`), yieldTurn());
  const lowerCall = await model.next('Lower');
  await expect.poll(() => redis.exists(`{brood}:run:${middle.runId}`)).toBe(0);

  const erasures = [`runs/${middle.runId}`, `runs/${child.runId}`, 'sessions/agent:main:main?descendants=delete'].map(
    (path) => api.ok('DELETE', `/v1/${path}`),
  );
  const [byProducer, ...receipts] = await Promise.all([producer.deleteRun(awaited.runId), ...erasures]);
  for (const { runId } of [middle, root]) expect((await api.request('GET', `/v1/runs/${runId}`)).status).toBe(404);
  const afresh = await say(api.send('agent:main:main', 'Kept afresh'), 'Kept answer');
  await lowerCall.aborted;
  await expect(awaited.result()).rejects.toMatchObject({ code: 'erased' });
  const woken = await model.next('Parent');
  expect(woken.results).toMatchObject([{ runId: child.runId, status: 'cancelled' }]);
  woken.reply('Went on');
  expect(await api.ended(parent.runId)).toMatchObject({ result: 'Went on' });
  for (const { erasureId } of receipts) await api.ok('GET', `/v1/erasures/${erasureId}?wait=50`);
  expect(await byProducer.finished()).toMatchObject({ step: 'done', kept: [] });

  expect(await placesOf(world, SECRET)).toEqual([]);
  expect(inSqlite(world, 'select name from files')).toEqual([]);
  expect(await api.run(afresh.runId)).toMatchObject({ result: 'Kept answer' });
  const kept = ['Kept first', 'Kept answer', 'Kept last', 'Kept answer'];
  expect((await api.history(sessionKey)).map(({ text }) => text)).toEqual(kept);
  await api.send(sessionKey, 'Kept again');
  const { said, step } = await model.next('Kept');
  expect([said, step]).toEqual([['Kept first', 'Kept last', 'Kept again'], 2]);
  const guest = await world.as('guest');
  expect((await guest.request('GET', `/v1/erasures/${byProducer.erasureId}`)).status).toBe(404);
  expect((await guest.request('DELETE', '/v1/principals/admin/data')).status).toBe(403);
  expect((await api.request('DELETE', `/v1/runs/${parent.runId}?branches=all`)).body.error).toContain('branches');
});

test('by default a session takes along the helpers that have reported, but no fork and no child at work', async () => {
  const world = await startWorld();
  const { api, model } = world;
  model.on(/Helper|Fork/, (call) => call.reply(call.task === 'Helper' ? `Found ${SECRET}` : 'Forked'));
  const { sessionKey } = await lead(world, spawn('Helper'), spawn('Fork', { context: 'fork' }), yieldTurn());
  (await model.next('Lead')).reply(spawn('Slow'), yieldTurn());
  const slowCall = await model.next('Slow');
  const [helper, fork, slow] = await Promise.all(['Helper', 'Fork', 'Slow'].map((task) => runOf(api, task)));

  const { erasureId } = await api.ok('DELETE', `/v1/sessions/${sessionKey}`);
  slowCall.reply('Late');
  expect(await api.ok('GET', `/v1/erasures/${erasureId}?wait=50`)).toMatchObject({ step: 'done' });

  expect((await api.request('GET', `/v1/runs/${helper.runId}`)).status).toBe(404);
  expect(await api.run(fork.runId)).toMatchObject({ result: 'Forked' });
  expect(await api.run(slow.runId)).toMatchObject({ result: 'Late', deliveryStatus: 'failed' });
  expect(await placesOf(world, SECRET)).toEqual([]);
});

test('a session takes its children along, also when the records of their runs have expired', async () => {
  const world = await startWorld({ config: { history: { runDays: 1e-6 } } });
  const { api, model } = world;
  const { sessionKey } = await lead(world, spawn(`Child ${SECRET}`), yieldTurn());
  model.on(/Lead|Child/, (call) => call.reply('Done'));
  await expect.poll(() => allRuns(api)).toEqual([]);
  expect(await placesOf(world, SECRET)).not.toEqual([]);

  expect(await erase(api, `/v1/sessions/${sessionKey}`)).toMatchObject({ step: 'done' });

  expect(await placesOf(world, SECRET)).toEqual([]);
});
