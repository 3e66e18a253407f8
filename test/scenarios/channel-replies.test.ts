// Which of a session's words its channel shows.
import { describe, expect, test } from 'vitest';
import { startChat, WITH_MESSAGE_TOOL } from '../support/chat.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { hearing, step } from '../support/steering.ts';

const WAITING_REPLY = 'I have delegated this and will reply when the results are in.';

describe('a room that shows only the message tool', () => {
  test('gets what the tool sends, from the model or over HTTP, and no plain reply', async () => {
    const { api, model, post, repliesUpTo } = await startChat({ replies: 'message_tool' }, WITH_MESSAGE_TOOL);
    const { sessionKey, runId } = await post('Hello');

    (await step(model, await model.next('Hello'), tool('message', { message: 'Aloud' }))).reply('To myself');
    await api.ended(runId);
    expect(await api.tool(sessionKey, 'message', { message: 'From outside' })).toEqual({ status: 'sent' });

    expect(await repliesUpTo('From outside')).toEqual(['Aloud', 'From outside']);
  });

  test('gets the plain replies of a session that lacks the tool, as its model is told', async () => {
    const { model, post, repliesUpTo } = await startChat({ replies: 'message_tool' }, { tools: { deny: ['message'] } });
    await post('Hello');
    const call = await model.next('Hello');

    call.reply('Hello, Ada');

    expect(call.system).toContain('People see your replies');
    expect(await repliesUpTo('Hello, Ada')).toEqual(['Hello, Ada']);
  });
});

describe('the waiting reply', () => {
  const aloud = tool('message', { message: 'Aloud' });

  test.each([
    ['is a default line', 'automatic', [[spawn('Work'), yieldTurn()]], WAITING_REPLY],
    ['is the acknowledgment', 'automatic', [[spawn('Work'), yieldTurn({ acknowledgment: 'On it' })]], 'On it'],
    ['follows a turn that just ends', 'automatic', [[spawn('Work')], ['']], WAITING_REPLY],
    [
      'gives way to a reply',
      'automatic',
      [['Asking', spawn('Work'), yieldTurn({ acknowledgment: 'On it' })]],
      'Asking',
    ],
    ['is shown where replies are not', 'message_tool', [['To myself', spawn('Work'), yieldTurn()]], WAITING_REPLY],
    ['gives way to the message tool', 'message_tool', [[spawn('Work'), aloud], [yieldTurn()]], 'Aloud'],
  ])('%s', async (_, replies, script, expected) => {
    const { api, model, post, repliesUpTo } = await startChat({ replies }, WITH_MESSAGE_TOOL);
    model.on('Lead', (call) => call.reply(...script[call.step]));
    const { sessionKey, runId } = await post('Lead');

    await api.reaches(runId, { waitingFor: 'results' });

    await api.tool(sessionKey, 'message', { message: 'End' });
    expect(await repliesUpTo('End')).toEqual([expected, 'End']);
  });

  test('never comes from a child, in a thread or not', async () => {
    const { model, post, repliesUpTo } = await startChat();
    model.on('Dig', (call) => call.reply('Dug'));
    model.on('Work', (call) =>
      call.results.length > 0
        ? call.reply('NO_REPLY')
        : call.reply(spawn('Dig'), yieldTurn({ acknowledgment: 'Digging' })),
    );
    await post('Lead');

    (await model.next('Lead')).reply('Asking', spawn('Work'), spawn('Work', { thread: true }), yieldTurn());
    (await model.next('Lead')).reply('Done');

    expect(await repliesUpTo('Done')).toEqual(['Asking', 'Done']);
  });
});

test("a root's earlier replies go out as they are made, to its channel and to its requester", async () => {
  const { api, model, consumer, post, repliesUpTo } = await startChat();
  const { sessionKey } = await post('Lead');
  (await model.next('Lead')).reply('Ready');
  const answers = consumer('answers');
  const { runId } = await api.send(sessionKey, 'Go', { deliverTo: { queue: 'answers' } });

  (await step(model, await model.next('Lead'), spawn('First'), spawn('Second'))).reply('Started both');
  (await model.next('First')).reply('One');
  (await model.next('Lead')).reply('One is in');
  expect(await repliesUpTo('One is in')).toEqual(['Ready', 'Started both', 'One is in']);
  expect(await api.run(runId)).toMatchObject({ status: 'waiting' });
  (await model.next('Second')).reply('Two');
  (await model.next('Lead')).reply('Both are in');

  expect(await repliesUpTo('Both are in')).toHaveLength(4);
  await answers.until({ type: 'completed' });
  expect(answers.received).toMatchObject([{ text: 'Started both' }, { text: 'One is in' }, { result: 'Both are in' }]);
});

describe('a private completion', () => {
  const spawnPrivate = spawn('Check', { completionTarget: 'parent' });

  /** A conversation whose session is in the private turn that a result has started. */
  async function startPrivateTurn() {
    const chat = await startChat();
    const { model, post } = chat;
    const { runId } = await post('Lead');
    (await step(model, await model.next('Lead'), spawnPrivate)).reply('Looking');
    (await model.next('Check')).reply('A secret');
    return { ...chat, runId, call: await model.next(hearing('A secret')) };
  }

  test('is answered to no channel, and a message meanwhile gets a public turn', async () => {
    const { model, post, repliesUpTo, call } = await startPrivateTurn();

    expect(await post('Well?')).toMatchObject({ targetDisposition: 'queued' });
    (await step(model, call, 'About that secret')).reply('All is well');

    expect(await repliesUpTo('All is well')).toEqual(['Looking', 'All is well']);
  });

  test('sends no progress and no waiting reply, and takes no message while a call of its turn waits', async () => {
    const { api, model, out, post, repliesUpTo, runId, call } = await startPrivateTurn();
    const spawned = await step(model, call, spawn('Verify'));
    spawned.reply(tool('subagents', { action: 'wait', runId: 'last', timeoutSeconds: 60 }));
    await api.reaches(runId, { waitingFor: 'calls' });

    expect(await post('Well?')).toMatchObject({ targetDisposition: 'queued' });
    (await model.next('Verify')).reply('Verified');
    model.on(hearing('Well?'), (later) => later.reply(later.results.length > 1 ? 'All is well' : 'Not yet'));
    (await model.next('Lead')).reply(yieldTurn({ acknowledgment: 'Verifying a secret' }));

    expect((await repliesUpTo('All is well')).join()).not.toContain('secret');
    expect(out.received.filter(({ type }) => type === 'progress')).toHaveLength(1);
  });

  test('is answered in the open by a parent that yielded for it', async () => {
    const { model, post, repliesUpTo } = await startChat();
    await post('Lead');
    (await model.next('Lead')).reply(spawnPrivate, yieldTurn());
    (await model.next('Check')).reply('A secret');

    (await model.next(hearing('A secret'))).reply('All is well');

    expect(await repliesUpTo('All is well')).toEqual([WAITING_REPLY, 'All is well']);
  });
});
