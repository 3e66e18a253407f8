import { expect, test } from 'vitest';
import { isSummarising, spawn, tool } from '../support/model.ts';
import { conversationOf, sessionPath, startParent, subagents } from '../support/spawning.ts';
import { startWorld } from '../support/world.ts';

const FORK = { context: 'fork' };
const LONG = `${'word '.repeat(4000)}the end`;
const files = { 'long.txt': LONG };

const callsIn = ({ body }) => body.messages.flatMap(({ tool_calls = [] }) => tool_calls);
const answeredIn = ({ body }) => body.messages.flatMap(({ tool_call_id }) => tool_call_id ?? []);

test('a child starts clean unless it is a fork', async () => {
  const parent = await startParent(await startWorld());
  const { context, call } = await parent.child({}, 'The codeword is heron.');

  expect(context).toBe('isolated');
  expect(call.body.messages.map(({ role }) => role)).toEqual(['system', 'user']);
  expect(conversationOf(call)).not.toMatch(/heron|Parent/);
});

test('a fork has the turn in progress and its tool results in full, then its task; the parent carries on', async () => {
  const parent = await startParent(await startWorld({ files }));
  await parent.calls(tool('read', { path: 'long.txt' }));

  const { context, call, task } = await parent.child(FORK, 'The codeword is heron.', spawn('A sibling'));

  expect(context).toBe('fork');
  expect(call.body.messages.slice(1)).toMatchObject([
    { role: 'user', content: parent.name },
    { role: 'assistant', tool_calls: [{ function: { name: 'read' } }] },
    { role: 'tool', content: LONG },
    { role: 'assistant', content: 'The codeword is heron.' },
    { role: 'user', content: expect.stringContaining(task) },
  ]);
  expect(callsIn(call)).toHaveLength(1);
  expect(parent.call.toolResults).toMatchObject([{ status: 'accepted' }, { status: 'accepted' }]);
});

test('of the reply that forks, a fork has the calls that had finished and no others, and so has its own fork', async () => {
  const world = await startWorld();
  const parent = await startParent(world);
  const { call } = await parent.child(FORK, tool('write', { path: 'plan.txt', content: 'The plan' }));
  await parent.calls('Said later.', tool('ls'));

  call.reply(spawn('Deeper', FORK));

  for (const request of [call, await world.model.next('Deeper')]) {
    expect(callsIn(request).map((one) => one.function.name)).toEqual(['write']);
    expect(answeredIn(request)).toEqual(callsIn(request).map(({ id }) => id));
    expect(conversationOf(request)).not.toContain('Said later');
  }
});

test('a service can fork its own session over the queue', async () => {
  const config = { principals: { queue: { scopes: ['operator.write'] } } };
  const { model, producer } = await startWorld({ config });
  const { add } = await producer();
  await add('send', { sessionKey: 'agent:main:main', message: 'The codeword is heron.' });
  await model.next('heron');

  expect(await add('spawn', { task: 'Recall', ...FORK, requesterSessionKey: 'agent:main:main' })).toMatchObject(FORK);
  expect(conversationOf(await model.next('Recall'))).toContain('heron');
});

test.each([
  [undefined, undefined, 'fork'],
  [undefined, 'isolated', 'isolated'],
  ['isolated', undefined, 'isolated'],
  ['isolated', 'fork', 'fork'],
])('with threads defaulting to %s, a thread asked to be %s is %s', async (defaultSpawnContext, context, expected) => {
  const channels = { chat: { threads: true, deliverTo: { queue: 'chat' } } };
  const world = await startWorld({ config: { channels, threadBindings: { defaultSpawnContext } } });
  const post = (message) => world.api.ok('POST', '/v1/channels/chat/messages', { message, sender: 'ann' });
  const parent = await startParent(world, {}, post);

  const { receipt, call } = await parent.child({ thread: true, context });

  expect(receipt).toMatchObject({ context: expected, mode: 'session' });
  expect(conversationOf(call).includes(parent.name)).toBe(expected === 'fork');
});

test('a fork of more than 100,000 tokens starts isolated, and says so', async () => {
  const parent = await startParent(await startWorld());

  expect(await parent.child(FORK, { usage: [99_990, 10] })).toMatchObject(FORK);
  const { receipt, call } = await parent.child(FORK, { usage: [99_991, 10] });

  expect(receipt).toMatchObject({ context: 'isolated', note: expect.stringContaining('at most 100000') });
  expect(conversationOf(call)).not.toContain(parent.name);
});

test('the size of a fork counts what came after the last reply, and nothing before a compaction or a reset', async () => {
  const world = await startWorld({
    files,
    config: { session: { maxForkTokens: 6000 }, ...subagents({ maxChildrenPerAgent: 9 }) },
  });
  const { api, model } = world;
  model.on(isSummarising, (call) => call.reply('A long file was read.'));
  const parent = await startParent(world);
  const fork = (task) => api.spawn(task, { ...FORK, requesterSessionKey: parent.sessionKey });
  await parent.calls(tool('read', { path: 'long.txt' }), { usage: [2000, 10] });
  expect(await fork('Too large')).toMatchObject({ context: 'isolated' });

  await parent.calls(tool('ls'), { usage: [190_000, 10] });
  expect(await fork('After compaction')).toMatchObject(FORK);
  const compacted = conversationOf(await model.next('After compaction'));
  expect([compacted.includes('A long file was read.'), compacted.includes('the end')]).toEqual([true, false]);

  await parent.calls(tool('ls'), { usage: [50_000, 10] });
  await api.ok('POST', `${sessionPath(parent.sessionKey)}/reset`);
  expect(await fork('After reset')).toMatchObject(FORK);
  expect((await model.next('After reset')).body.messages).toHaveLength(2);
});

test.each(['deleted', 'reset', 'compacted'])(
  'a fork stores no copy, yet is unchanged once its parent is %s',
  async (fate) => {
    const world = await startWorld({ files });
    const { api, model, redis, brood } = world;
    model.on(isSummarising, (call) => call.reply('Summary'));
    const parent = await startParent(world);
    await parent.calls(tool('read', { path: 'long.txt' }));
    const { call, childSessionKey, runId, task } = await parent.child(FORK);
    call.reply('First answer');
    await api.ended(runId);
    const transcriptOf = async (key) => `{brood}:transcript:${(await brood.store.records.session(key)).transcriptId}`;
    const [own, parents] = await Promise.all([childSessionKey, parent.sessionKey].map(transcriptOf));
    expect((await redis.lrange(own, 0, -1)).join()).not.toContain('the end');

    if (fate === 'reset') await api.ok('POST', `${sessionPath(parent.sessionKey)}/reset`);
    if (fate === 'compacted') await parent.calls(tool('ls'), { usage: [190_000, 10] });
    if (fate === 'deleted') {
      await api.ok('DELETE', sessionPath(parent.sessionKey));
      await expect.poll(() => redis.exists(parents)).toBe(0);
    }
    // Other processes have nothing of it in memory.
    await brood.stop();
    await (await world.inProcess()).api.send(childSessionKey, 'Again');

    expect((await model.next(task)).body.messages.slice(0, -2)).toEqual(call.body.messages);
  },
);
