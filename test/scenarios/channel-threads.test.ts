// A child that is bound to a thread.
import { expect, test } from 'vitest';
import { startChat, WITH_MESSAGE_TOOL } from '../support/chat.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { hearing, step } from '../support/steering.ts';

async function startThread(args = {}, { channel = {}, from = {} } = {}) {
  const chat = await startChat(channel, WITH_MESSAGE_TOOL);
  await chat.post('Lead', from);
  const lead = await step(chat.model, await chat.model.next('Lead'), spawn('Work', { thread: true, ...args }));
  return { ...chat, lead, receipt: lead.toolResults[0] };
}

test.each(['automatic', 'message_tool'])('replies there once, and gets what is said there (%s)', async (replies) => {
  const { model, out, post, lead, receipt } = await startThread({ label: 'Repairs' }, { channel: { replies } });
  const { threadId: thread, childSessionKey: sessionKey } = receipt;
  expect(receipt).toMatchObject({ mode: 'session', context: 'fork' });
  const child = await model.next('Work');

  expect(await post('Use tabs', { thread })).toMatchObject({ runId: receipt.runId, targetDisposition: 'steered' });
  (await step(model, child, tool('ls'))).reply('Worked');
  expect((await step(model, lead, yieldTurn())).results).toMatchObject([{ result: 'Worked', postedToThread: true }]);
  expect(await post('One more thing', { thread })).toMatchObject({ sessionKey, targetDisposition: 'started' });
  (await model.next(hearing('One more thing'))).reply('That too');

  await out.until({ text: 'That too' });
  expect(out.received.filter((one) => one.sessionKey === sessionKey)).toMatchObject([
    { type: 'thread', channel: 'chat', group: 'ops', thread, label: 'Repairs' },
    { type: 'reply', thread, text: 'Worked' },
    { type: 'reply', thread, text: 'That too' },
  ]);
  expect(out.received.filter(({ text }) => text === 'Worked')).toHaveLength(1);
});

test('with mode run has the thread only while its task lasts', async () => {
  const { api, model, post, receipt } = await startThread({ mode: 'run' });
  const { threadId: thread } = receipt;
  const child = await model.next('Work');
  model.on('Work', (call) => call.reply('Worked'));
  expect(await post('Hello', { thread })).toMatchObject({ sessionKey: receipt.childSessionKey });

  child.reply('Nearly');
  await api.ended(receipt.runId);

  expect(await post('Hello', { thread })).toMatchObject({ sessionKey: `agent:main:chat:group:ops:thread:${thread}` });
});

test("is not reached from another group, or from another person's direct messages", async () => {
  const { post, receipt } = await startThread({}, { from: { group: undefined } });
  const reaches = async (from) =>
    (await post('Hello', { thread: receipt.threadId, ...from })).sessionKey === receipt.childSessionKey;

  expect(await reaches({ group: undefined })).toBe(true);
  expect(await reaches({ group: undefined, sender: 'bob' })).toBe(false);
  expect(await reaches({ group: 'ops' })).toBe(false);
});

test('is refused where there are no threads, with a call that works', async () => {
  const { model, lead, receipt } = await startThread({ mode: 'session' }, { channel: { threads: false } });

  expect(receipt).toMatchObject({ code: 'threads_unavailable', error: expect.stringContaining('mode="run"') });
  const replayed = await step(model, lead, tool('sessions_spawn', receipt.correctedCall));
  expect(replayed.toolResults).toMatchObject([{ status: 'accepted', mode: 'run' }]);
});
