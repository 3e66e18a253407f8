import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { allRuns, lead, runOf } from '../support/delegation.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { startWorld } from '../support/world.ts';

const DELETE = { cleanup: 'delete' };

test('when everything has settled or been deleted, only the fleet’s own keys are left', async () => {
  const world = await startWorld({ config: { agents: { defaults: { subagents: { maxChildrenPerAgent: 20 } } } } });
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

  // A guest's root session, which is deleted while results are still outstanding for its run and for the session itself.
  const guest = await world.as('guest');
  const root = await lead({ api: guest, model }, ...children, spawn('Late'), yieldTurn());
  await guest.spawn('Late', { requesterSessionKey: root.sessionKey });
  await expect.poll(() => lateCalls.length).toBe(2);
  await guest.ok('DELETE', `/v1/sessions/${root.sessionKey}?descendants=keep`);
  for (const call of lateCalls) call.reply('Too late');

  const lasting =
    /^\{brood\}:(bull:.*|departures|database|usage-epoch|folder.*|profiles|latest-config|installation|admin-tokens|format|fleet|server|principals|tokens|audit|model-settings)$/;
  const leftOver = async () => {
    const keys = (await redis.keys('{brood}:*')).filter((key) => !lasting.test(key));
    const lives = await Promise.all(keys.map((key) => redis.pttl(key)));
    return keys.filter((_, place) => lives[place] === -1);
  };
  await expect.poll(leftOver).toEqual([]);
  expect((await allRuns(api)).length).toBeGreaterThan(15);
  expect(await readdir(join(dataDir, 'attachments'))).toEqual([]);
});

test('a thread still leads to its session once that has left Redis, until the session is deleted', async () => {
  const channels = { chat: { deliverTo: { queue: 'out' }, threads: true } };
  const { api, model, redis, consumer } = await startWorld({ config: { channels } });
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

test('an idempotency key lasts for the retention time', async () => {
  const { api } = await startWorld({ config: { session: { retentionDays: 1.5 / (24 * 3600) } } });
  const post = async () => (await api.request('POST', '/v1/sessions', {}, { 'idempotency-key': 'key' })).body;
  const first = await post();

  await expect.poll(post, { interval: 200 }).not.toEqual(first);
});
