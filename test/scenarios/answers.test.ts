// A run is `done` only when its model has answered, or has chosen to say nothing.
import { readdir } from 'node:fs/promises';
import { describe, expect, test } from 'vitest';
import { finish, lead } from '../support/delegation.ts';
import { spawn, tool } from '../support/model.ts';
import { startWorld } from '../support/world.ts';

const CUT = { finish: 'length' };
const MARKUP = '<tool_call>{"name": "read", "arguments": {"path": "a.txt"}}</tool_call>';
const lastMessage = (call) => call.body.messages.at(-1).content;

/** Runs a task whose model gives these replies in turn, or those that a function makes of the step. */
async function runWith(replies, fields = {}) {
  const world = await startWorld({ files: { 'a.txt': 'A' } });
  let step = 0;
  const replyAt = typeof replies === 'function' ? replies : (n) => replies[Math.min(n, replies.length - 1)];
  world.model.on(/./, (call) => call.reply(...replyAt(step++)));
  const run = await world.api.ended((await world.api.spawn('Work', fields)).runId);
  return { ...world, run, calls: world.model.calls() };
}

describe.each([
  ['empty', [], 'was empty', 'no_answer'],
  ['only thinking', ['<think>\nHm.\n</think>\n'], 'was empty', 'no_answer'],
  ['a tool call as text', [MARKUP], 'written as text', 'malformed_tool_call'],
  ['cut off in its thinking', ['<think>\nHm, and', CUT], 'Think less', 'output_limit'],
  ['cut off in a call', [tool('write', '{"path": "b.txt", "content": "Ha'), CUT], 'was not made', 'output_limit'],
])('a reply that is %s', (_, reply, notice, code) => {
  test('is corrected, however often a good step comes between', async () => {
    const { run, calls } = await runWith([reply, reply, reply, [tool('ls')], reply, ['Four']]);

    expect(lastMessage(calls[1])).toContain(notice);
    expect(run).toMatchObject({ status: 'done', result: 'Four' });
  });

  test('fails the run if it keeps coming, and is not its result', async () => {
    const { run, calls } = await runWith([reply]);

    expect([run.status, run.code, run.result, run.partialResult]).toEqual(['failed', code, undefined, undefined]);
    expect(calls).toHaveLength(4);
  });
});

test('a call that the provider cannot read is asked for again, and fails the run if it keeps coming', async () => {
  const { api, model } = await startWorld();
  model.on(/./, (call) => call.fail(400, 'Failed to call a function. Please adjust your prompt.'));

  const run = await api.ended((await api.spawn('Work')).runId);

  expect(run).toMatchObject({ code: 'malformed_tool_call', error: expect.stringContaining('Failed to call') });
  expect(model.calls()).toHaveLength(4);
  expect(lastMessage(model.calls()[1])).toMatch(/could not read your call.*Failed to call/);
});

test('an answer that quotes a tool call is the result', async () => {
  const answer = `The server leaves \`${MARKUP}\` in the text.`;
  expect((await runWith([[answer]])).run).toMatchObject({ status: 'done', result: answer });
});

test.each([
  ['goes on', [['Once up', CUT], ['on a ', CUT], [], ['time']], { result: 'Once upon a time' }],
  ['starts again', [['Once up', CUT], ['Once upon a time']], { result: 'Once upon a time' }],
  [
    'never ends',
    [
      ['a', CUT],
      ['b', CUT],
      ['c', CUT],
      ['d', CUT],
    ],
    { code: 'output_limit', partialResult: 'abcd' },
  ],
])('an answer that is cut off and %s is put together', async (_, replies, outcome) => {
  expect((await runWith(replies)).run).toMatchObject(outcome);
});

test('of a reply that is cut off, the last call is not made even if its arguments parse', async () => {
  const write = (path) => tool('write', { path, content: 'Text' });
  const { workspace } = await runWith([[write('b.txt'), write('c.txt'), CUT], ['Done']]);

  expect(await readdir(workspace)).toEqual(['a.txt', 'b.txt']);
});

describe('silence is allowed', () => {
  const outputSchema = { type: 'object', properties: { n: { type: 'number' } } };

  test.each([
    ['when it is chosen', [['NO_REPLY']], {}],
    ['after structured output', [[tool('structured_output', { n: 4 })], []], { outputSchema }],
  ])('%s', async (_, replies, fields) => {
    const { run, calls } = await runWith(replies, fields);

    expect([run.status, run.result, calls.length]).toEqual(['done', undefined, replies.length]);
  });

  test('after a reply by the message tool', async () => {
    const channels = { chat: { replies: 'message_tool', deliverTo: { queue: 'chat' } } };
    const { api, model } = await startWorld({ config: { channels, tools: { alsoAllow: ['message'] } } });
    const { runId } = await api.ok('POST', '/v1/channels/chat/messages', { message: 'Hello', sender: 'ann' });

    (await model.next()).reply(tool('message', { message: 'Hi' }));
    (await model.next()).reply();

    expect(await api.ended(runId)).toMatchObject({ status: 'done' });
  });

  test('while results are outstanding, but not once they are in', async () => {
    const world = await startWorld();
    const { runId } = await lead(world, spawn('Ann'));
    (await world.model.next('Lead')).reply();
    await world.api.reaches(runId, { status: 'waiting' });
    await finish(world, 'Ann');

    (await world.model.next('Lead')).reply();

    expect(lastMessage(await world.model.next('Lead'))).toContain('was empty');
  });
});

describe('repeated calls', () => {
  const [missing, present] = ['b.txt', 'a.txt'].map((path) => tool('read', { path }));
  const exec = (command) => tool('exec', { command });

  test.each([
    ['one failing call', [missing]],
    ['one failing command', [exec('no-such-command')]],
    ['a yield with nothing to wait for', [tool('sessions_yield')]],
    ['a cycle with a failure in it', [present, tool('ls'), missing]],
  ])('%s gets a nudge, and then fails the run', async (_, cycle) => {
    const { run, calls } = await runWith((step) => [cycle[step % cycle.length]]);

    expect(run).toMatchObject({ status: 'failed', code: 'repeated_failure' });
    expect(calls.length).toBeLessThan(50);
    expect(calls.filter((call) => lastMessage(call).includes('You keep repeating'))).toHaveLength(2);
  });

  test.each([
    ['a call that succeeds, after one that failed', (step) => [step === 0 ? missing : present]],
    ['a failing call with a sleep beside it', () => [exec('sleep 0'), missing]],
    ['a failing command whose output changes', () => [exec('echo >> log; wc -l log; false')]],
    ['different failing calls', (step) => [tool('read', { path: `${step}` })]],
  ])('%s is left alone', async (_, replyAt) => {
    const { run, calls } = await runWith((step) => (step < 14 ? replyAt(step) : ['Ready']));

    expect(run).toMatchObject({ status: 'done', result: 'Ready' });
    expect(calls.at(-1).said).toHaveLength(1);
  });
});
