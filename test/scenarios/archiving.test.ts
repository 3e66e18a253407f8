import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { allRuns, finish, lead, pauseChild, runOf } from '../support/delegation.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { webhookReceiver } from '../support/outside.ts';
import { startWorld } from '../support/world.ts';

const SECOND_IN_DAYS = 1 / (24 * 3600);
const archiveSoon = { agents: { defaults: { subagents: { archiveAfterMinutes: 0.001, maxChildrenPerAgent: 20 } } } };
const forgetSoon = { ...archiveSoon, session: { retentionDays: SECOND_IN_DAYS } };
const DELETE = { cleanup: 'delete' };

const isArchived = async (api, key) => (await api.ok('GET', `/v1/sessions/${key}`)).archived;
const archived = (api, key) => expect.poll(() => isArchived(api, key)).toBe(true);
const textsOf = async (api, key) => (await api.history(key)).flatMap(({ text }) => text || []);

/** Waits until the archiver has had its turn at whatever ended before now. */
async function archiverHasRun(world) {
  const { childSessionKey } = await world.api.spawn('Marker', DELETE);
  (await world.model.next('Marker')).reply('Done');
  await archived(world.api, childSessionKey);
}

test('cleanup "delete" archives a child once its result is delivered, and "keep" does not', async () => {
  const world = await startWorld();
  const { api, model, redis } = world;
  const quiet = spawn('Di', { ...DELETE, expectsCompletionMessage: false });
  await lead(world, spawn('Ann', DELETE), spawn('Bob'), spawn('Cy'), quiet, yieldTurn());
  const [ann, bob, di] = [await finish(world, 'Ann'), await finish(world, 'Bob'), await finish(world, 'Di')];
  await archived(api, di.sessionKey);
  expect(await isArchived(api, ann.sessionKey)).toBe(false);

  await finish(world, 'Cy');
  await model.next('Lead');

  await archived(api, ann.sessionKey);
  expect(await isArchived(api, bob.sessionKey)).toBe(false);
  expect(await redis.keys('{brood}:transcript:*')).toHaveLength(3);
  expect(await textsOf(api, ann.sessionKey)).toEqual(['Ann', 'Ann done']);
});

test('nothing unfinished, unpaid, visible or set never to be is archived', async () => {
  const hook = await webhookReceiver();
  const entries = { main: {}, keeper: { subagents: { archiveAfterMinutes: 0 } } };
  const world = await startWorld({
    config: { agents: { ...archiveSoon.agents, entries }, webhooks: { hook: hook.config } },
  });
  const { api, model } = world;
  await api.spawn('Unpaid', { deliverTo: { webhook: 'hook' } });
  await api.spawn('Visible', { visible: true });
  await api.spawn('Never', { agentId: 'keeper' });
  await api.spawn('Above');
  await api.spawn('Paused');
  (await model.next('Above')).reply(spawn('Below', { expectsCompletionMessage: false }));
  const kept = [await pauseChild(world, 'Paused')];
  for (const task of ['Unpaid', 'Visible', 'Never', 'Above']) kept.push(await finish(world, task));

  await api.spawn('Idle');
  await archived(api, (await finish(world, 'Idle')).sessionKey);
  await archiverHasRun(world);

  for (const { sessionKey, task } of kept) expect(await isArchived(api, sessionKey), task).toBe(false);
  await hook.listen();
  (await hook.next()).answer(200);
  await finish(world, 'Below');
  for (const task of ['Unpaid', 'Above']) await archived(api, (await runOf(api, task)).sessionKey);
});

test('history outlasts archiving and retention, a fork’s too, and comes back on a send', async () => {
  const { api, model, redis } = await startWorld({ config: forgetSoon });
  const parent = await api.spawn('The codeword is heron');
  (await model.next('heron')).reply(spawn('Fork', { context: 'fork' }), yieldTurn());
  const forkCall = await model.next('Fork');
  const fork = await runOf(api, 'Fork');
  forkCall.reply('Fork done');
  (await model.next('heron')).reply('Parent done');
  for (const { runId } of [parent, fork]) await api.forgotten(runId);

  expect([...(await redis.keys('{brood}:transcript:*')), ...(await redis.keys('{brood}:session:*'))]).toEqual([]);
  expect((await textsOf(api, parent.childSessionKey)).at(-1)).toBe('Parent done');
  await api.ok('DELETE', `/v1/sessions/${parent.childSessionKey}`);
  await expect.poll(() => redis.keys('{brood}:session:*')).toEqual([]);
  expect((await api.request('GET', `/v1/sessions/${parent.childSessionKey}`)).status).toBe(404);
  const history = ['The codeword is heron', 'Fork', 'Fork done'];
  expect(await textsOf(api, fork.sessionKey)).toEqual(history);

  const { runId } = await api.send(fork.sessionKey, 'Again');
  const revived = await model.next('Fork');
  expect(JSON.stringify(revived.body.messages)).toMatch(/heron.*Fork done.*Again/);
  expect(await isArchived(api, fork.sessionKey)).toBe(false);
  revived.reply('Still heron');
  await api.forgotten(runId);
  expect(await textsOf(api, fork.sessionKey)).toEqual([...history, 'Again', 'Still heron']);
});

test('idle root and visible sessions leave Redis after the retention time, and come back on a send', async () => {
  const { api, model, redis } = await startWorld({ config: forgetSoon });
  const inRedis = async () => (await redis.keys('{brood}:*')).filter((key) => /:(session|transcript):/.test(key));
  const empty = await api.ok('POST', '/v1/sessions', {});
  const busy = await api.start('Busy');
  model.on('heron', (call) => call.reply('Noted'));
  const root = await api.start('The codeword is heron');
  const visible = await api.spawn('The codeword is heron', { visible: true });

  await expect.poll(inRedis).toHaveLength(2);
  expect(await isArchived(api, busy.sessionKey)).toBe(false);
  (await model.next('Busy')).reply('Done');
  await api.ok('PATCH', `/v1/sessions/${empty.sessionKey}`, { label: 'Back without a run' });
  for (const key of [root.sessionKey, visible.childSessionKey]) {
    expect(await api.ended((await api.send(key, 'Again')).runId)).toMatchObject({ status: 'done' });
    expect(await textsOf(api, key)).toEqual(['The codeword is heron', 'Noted', 'Again', 'Noted']);
  }

  await expect.poll(inRedis).toEqual([]);
  expect(await api.ok('GET', `/v1/sessions/${empty.sessionKey}`)).toMatchObject({ label: 'Back without a run' });
});

test('a thread still leads to its session once that has left Redis, until the session is deleted', async () => {
  const channels = { chat: { deliverTo: { queue: 'out' }, threads: true } };
  const { api, model, redis, consumer } = await startWorld({ config: { ...forgetSoon, channels } });
  const post = (fields) => api.ok('POST', '/v1/channels/chat/messages', { sender: 'ada', group: 'ops', ...fields });
  model.on(/./, (call) =>
    call.task.includes('Lead') && call.step === 0 ? call.reply(spawn('Work', { thread: true })) : call.reply('Done'),
  );
  await post({ message: 'Lead' });
  const { thread } = await consumer('out').until({ type: 'thread' });
  await expect.poll(() => redis.keys('{brood}:session:*')).toEqual([]);

  const { sessionKey } = await post({ message: 'More', thread });

  expect(sessionKey).toContain(':subagent:');
  await api.ok('DELETE', `/v1/sessions/${sessionKey}`);
  await expect.poll(() => redis.exists('{brood}:threads')).toBe(0);
});

test('history that is read while its session is being archived is whole', async () => {
  const world = await startWorld({ config: archiveSoon });
  const { store } = world.brood;
  const { childSessionKey } = await world.api.spawn('Ann');
  const before = await store.records.session(childSessionKey);
  await finish(world, 'Ann');
  await archived(world.api, childSessionKey);

  const { entries } = await store.transcripts.page(before, { limit: 10 });

  expect(entries.map(({ kind, role }) => kind ?? role)).toEqual(['task', 'runtime', 'assistant']);
});

test('when everything has been archived or deleted, and forgotten, only the fleet’s own keys are left', async () => {
  const world = await startWorld({ config: forgetSoon });
  const { api, model, redis, dataDir } = world;
  const { add } = await world.producer();
  const out = world.consumer('out');
  const lateCalls = [];
  model.on('Leaf', (call) => call.reply('Done'));
  model.on('Failing', (call) => (call.step === 0 ? call.reply(spawn('Hanging')) : call.fail(400)));
  model.on('Pausing', (call) => call.reply(yieldTurn({ waitFor: 'message' })));
  model.on('Late', (call) => lateCalls.push(call));
  const children = [
    spawn('Leaf', { ...DELETE, attachments: [{ name: 'a.txt', content: 'alpha' }] }),
    spawn('Leaf', { context: 'fork', budget: { tokens: 1_000_000 } }),
    spawn('Leaf', { collect: true, groupId: 'named' }),
    spawn('Leaf', { collect: true }),
    spawn('Leaf', { completionTarget: 'parent' }),
    spawn('Failing'),
  ];

  // An outside spawn whose tree ends by itself.
  await add('spawn', { task: 'Top', deliverTo: { queue: 'out' } }, { jobId: 'key' });
  (await model.next('Top')).reply(...children);
  model.on('Top', (call) => call.reply('Done'));
  await out.until({ status: 'done' });

  // A tree that is cancelled while it waits in a call, with one child paused and one running.
  const { runId } = await api.spawn('Doomed');
  (await model.next('Doomed')).reply(spawn('Pausing'), spawn('Hanging', { taskName: 'hanging' }));
  model.on('Doomed', (call) =>
    call.reply(tool('subagents', { action: 'wait', runIds: ['hanging'], timeoutSeconds: 60 })),
  );
  await runOf(api, 'Pausing', { status: 'waiting' });
  await api.reaches(runId, { waitingFor: 'calls' });
  await api.cancel(runId);

  // A guest's root session, which is deleted while results are still owed to its run and to the session itself.
  const guest = await world.as('guest');
  const root = await lead({ api: guest, model }, ...children, spawn('Late'), yieldTurn());
  await guest.spawn('Late', { requesterSessionKey: root.sessionKey });
  await expect.poll(() => lateCalls.length).toBe(2);
  await guest.ok('DELETE', `/v1/sessions/${root.sessionKey}`);
  for (const call of lateCalls) call.reply('Too late');

  await expect.poll(() => allRuns(api)).toEqual([]);
  const lasting = /^\{brood\}:(bull:.*|deletes|format|fleet|server|principals|tokens|model-settings)$/;
  const leftOver = async () => {
    const keys = (await redis.keys('{brood}:*')).filter((key) => !lasting.test(key));
    const lives = await Promise.all(keys.map((key) => redis.pttl(key)));
    return keys.filter((_, place) => lives[place] === -1);
  };
  await expect.poll(leftOver).toEqual([]);
  expect(await readdir(join(dataDir, 'attachments'))).toEqual([]);
});

test('an idempotency key leaves with the retention time', async () => {
  const { api } = await startWorld({ config: forgetSoon });
  const post = async () => (await api.request('POST', '/v1/sessions', {}, { 'idempotency-key': 'key' })).body;
  const first = await post();

  await expect.poll(post, { interval: 200 }).not.toEqual(first);
});

test('deleting an archived session removes its files', async () => {
  const world = await startWorld();
  const { childSessionKey } = await world.api.spawn('Ann', DELETE);
  await finish(world, 'Ann');
  await archived(world.api, childSessionKey);
  const files = async () =>
    (await readdir(join(world.dataDir, 'archive'), { recursive: true })).filter((name) => name.includes('.'));
  expect(await files()).toHaveLength(1);

  await world.api.ok('DELETE', `/v1/sessions/${childSessionKey}`);

  // An empty marker stays, so that no late write can bring the session back.
  await expect.poll(files).toEqual([expect.stringMatching(/\.deleted$/)]);
});

test('a run that no executor can open, as its archive is gone, fails instead of being tried for ever', async () => {
  const world = await startWorld();
  const { api, dataDir } = world;
  const { childSessionKey } = await api.spawn('Ann', DELETE);
  await finish(world, 'Ann');
  await archived(api, childSessionKey);
  await rm(join(dataDir, 'archive'), { recursive: true });

  const { runId } = await api.send(childSessionKey, 'Again');

  const skipBackoff = () => world.redis.zadd('{brood}:retries:run-executor', 'XX', 0, runId);
  await expect
    .poll(() => skipBackoff().then(() => api.run(runId)))
    .toMatchObject({ status: 'failed', code: 'crash_loop' });
});
