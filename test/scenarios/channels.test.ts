import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { startChat } from '../support/chat.ts';
import { spawn, yieldTurn } from '../support/model.ts';
import { listening } from '../support/outside.ts';
import { heard, hearing, step } from '../support/steering.ts';

test('a channel takes messages over HTTP and the queue into one conversation, and gets the replies', async () => {
  const { model, producer, out, post } = await startChat();

  const first = await post('Hello', { sender: { id: 'ada', name: 'Ada L.' }, thread: 't1' });
  const call = await model.next('Hello');
  expect(heard(call)).toContain('Ada L.');
  call.reply('Hello, Ada');
  expect(await out.until({ type: 'reply' })).toMatchObject({
    deliveryId: expect.any(String),
    channel: 'chat',
    group: 'ops',
    thread: 't1',
    sessionKey: 'agent:main:chat:group:ops:thread:t1',
    runId: first.runId,
    text: 'Hello, Ada',
  });

  const job = { channel: 'chat', message: 'Me too', sender: 'bob', group: 'ops', thread: 't1' };
  expect(await (await producer()).add('send', job)).toMatchObject({ sessionKey: first.sessionKey });
  expect(heard(await model.next('Hello'))).toMatch(/Hello.*bob.*Me too/s);
});

test('a channel has a session for each person, group and thread, of its own agent', async () => {
  const { model, out, post } = await startChat({ agentId: 'desk' }, { agents: { entries: { main: {}, desk: {} } } });
  const places = [
    { group: undefined },
    { group: undefined, sender: 'bob' },
    {},
    { group: 'ops:thread:1' },
    { thread: '1' },
  ];

  const sent = await Promise.all(places.map((place, n) => post(`Hello ${n}`, place)));

  expect(sent.map(({ sessionKey }) => sessionKey.replace('agent:desk:chat:', ''))).toEqual([
    'direct:ada',
    'direct:bob',
    'group:ops',
    'group:ops%3Athread%3A1',
    'group:ops:thread:1',
  ]);
  (await model.next('Hello 1')).reply('Hello, Bob');
  expect(await out.until({ type: 'reply' })).toMatchObject({ peer: 'bob' });
});

test('a channel refuses an unknown channel, a missing sender, and a guest that is not its bridge', async () => {
  const { api, as } = await startChat({ bridges: ['bridge'] });
  const bring = async (who, channel, fields) =>
    (await who.request('POST', `/v1/channels/${channel}/messages`, { message: 'Hi', sender: 'ada', ...fields })).status;

  expect(await bring(api, 'constructor')).toBe(404);
  expect(await bring(api, 'chat', { sender: undefined })).toBe(400);
  expect(await bring(await as('guest'), 'chat')).toBe(403);
  expect(await bring(await as('bridge'), 'chat')).toBe(202);
});

test('a channel gets progress when children start and when a run fails, and nothing for a silent reply', async () => {
  const { api, model, out, post } = await startChat();
  const silent = await post('Just chatting');
  (await model.next('Just chatting')).reply('NO_REPLY');
  await api.ended(silent.runId);

  const { runId } = await post('Do it');
  (await step(model, await model.next(hearing('Do it')), spawn('Work', { label: 'Worker' }))).fail(400, 'no such luck');

  await out.until({ status: 'failed' });
  expect(out.received).toMatchObject([
    { type: 'progress', runId, status: 'running', spawned: [{ label: 'Worker' }] },
    { type: 'progress', runId, status: 'failed', error: expect.stringContaining('no such luck') },
  ]);
});

test('a channel collects the messages of several people into one turn', async () => {
  const { model, post } = await startChat();
  await post('Begin');
  const call = await model.next('Begin');

  await post('Milk', { queueMode: 'collect' });
  await post('Eggs', { queueMode: 'collect', sender: 'bob' });

  expect(heard(await step(model, call, 'Begun'))).toMatch(/Milk.*bob.*Eggs/s);
});

test('a channel reads a burst from the queue in the order it was added', async () => {
  const { api, model, producer, post } = await startChat();
  const { sessionKey } = await post('Begin');
  await model.next('Begin');
  const texts = Array.from({ length: 60 }, (_, n) => `Line ${n}`);
  const data = (message) => ({ channel: 'chat', message, sender: 'ada', group: 'ops', queueMode: 'followup' });

  await (await producer()).queue.addBulk(texts.map((text) => ({ name: 'send', data: data(text) })));

  const open = async () => (await api.ok('GET', `/v1/sessions/${sessionKey}`)).activeRunIds.slice(1);
  await expect.poll(open).toHaveLength(texts.length);
  expect((await Promise.all((await open()).map(api.run))).map(({ task }) => task)).toEqual(texts);
});

test("a channel gets a conversation's messages in order through a failed attempt, which holds up no other", async () => {
  const taken = [];
  let refusing = true;
  const server = createServer(async (request, response) => {
    const { type, thread, text } = await json(request);
    const refused = refusing && type === 'thread';
    if (!refused) taken.push({ type, thread, text });
    response.writeHead(refused ? 503 : 204).end();
  });
  const bridge = { url: `http://${await listening(server)}`, secret: 'a'.repeat(32) };
  const { model, post } = await startChat({ deliverTo: { webhook: 'bridge' } }, { webhooks: { bridge } });
  await post('Lead');
  (await model.next('Lead')).reply(spawn('Work', { thread: true }), yieldTurn());
  (await model.next('Work')).reply('In the thread');
  (await model.next('Lead')).reply('In the room');
  await expect.poll(() => taken.map(({ text }) => text)).toContain('In the room');

  refusing = false;

  await expect.poll(() => taken.filter(({ thread }) => thread).map(({ type }) => type)).toEqual(['thread', 'reply']);
});
