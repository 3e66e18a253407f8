// What each mode of `sessions_send` does to a child.
import { describe, expect, test } from 'vitest';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { heard, hearing, send, startFamily, startWithIdleChild, step } from '../support/steering.ts';
import { startWorld } from '../support/world.ts';

describe('a steer', () => {
  test('reaches a running child before its next model call, in the same run', async () => {
    const { model, lead, children } = await startFamily(['Work']);
    const child = await model.next('Work');

    const { toolResults } = await step(model, lead, send('1', 'Use tabs', { mode: 'steer' }));

    expect(toolResults).toMatchObject([
      { status: 'accepted', runId: children[0].runId, targetDisposition: 'steered', delivery: { status: 'pending' } },
    ]);
    expect(heard(await step(model, child, tool('ls')))).toContain('Use tabs');
  });

  test('reaches a child that has not started in its first model call, and one that waits for its own', async () => {
    const { api, model, lead, children, asRoot } = await startFamily(['Work'], { executor: { slots: 1 } });
    await asRoot('sessions_send', { sessionKey: '1', message: 'Use tabs' });
    lead.reply(yieldTurn());
    const first = await model.next('Work');
    expect(heard(first)).toMatch(/Work.*Use tabs/s);

    first.reply(spawn('Dig'), yieldTurn());
    const grandchild = await model.next('Dig');
    expect(await api.send(children[0].childSessionKey, 'No, spaces')).toMatchObject({ runId: children[0].runId });
    grandchild.reply('Dug');
    expect(heard(await model.next('Work'))).toContain('No, spaces');
  });

  test("draws on the run's remaining model calls", async () => {
    const config = { agents: { defaults: { maxModelCallsPerTurn: 2 } } };
    const { api, model, children, asRoot } = await startFamily(['Work'], config);
    const second = await step(model, await model.next('Work'), tool('ls'));

    await asRoot('sessions_send', { sessionKey: '1', message: 'Keep going', mode: 'steer' });
    second.reply(tool('ls'));

    expect(await api.ended(children[0].runId)).toMatchObject({ status: 'failed', code: 'max_model_calls' });
  });

  test("during a child's last model call is used, and there is one completion", async () => {
    const { model, lead, children } = await startFamily(['Work']);
    const last = await model.next('Work');
    const afterSend = await step(model, lead, send('1', 'Also the docs'));

    const steered = await step(model, last, 'Code done');
    expect(heard(steered)).toContain('Also the docs');
    steered.reply('Code and docs done');

    expect((await step(model, afterSend, yieldTurn())).results).toMatchObject([
      { runId: children[0].runId, result: 'Code and docs done' },
    ]);
  });

  test('that races the finish is used, becomes a follow-up or is refused', async () => {
    const { api, model } = await startWorld();
    const { sessionKey } = await api.start('Lead');
    model.on(hearing('Steer'), (call) => call.reply('Heard'));

    for (let round = 0; round < 12; round++) {
      const task = `Race ${round}.`;
      const child = await api.tool(sessionKey, 'sessions_spawn', { task, expectsCompletionMessage: false });
      const last = await model.next(task);
      const args = { sessionKey: child.childSessionKey, message: 'Steer', mode: round % 2 ? 'steer' : undefined };
      const sending = api.tool(sessionKey, 'sessions_send', args);
      // Each round trip lets the message get further before the answer comes.
      for (let lag = 0; lag < round / 3; lag++) await api.run(child.runId);
      last.reply('Done');
      const sent = await sending;

      const refused = args.mode === 'steer' && sent.code === 'target_idle';
      expect(await api.ended(sent.runId ?? child.runId)).toMatchObject({ result: refused ? 'Done' : 'Heard' });
      expect(model.calls(task)).toHaveLength(refused ? 1 : 2);
    }
  });

  test('that a failing run never read becomes a follow-up', async () => {
    const { api, model, children, asRoot } = await startFamily(['Work']);
    const last = await model.next('Work');
    await asRoot('sessions_send', { sessionKey: '1', message: 'Try the other way' });

    last.fail(400);

    expect(heard(await model.next('Work'))).toContain('Try the other way');
    expect(await api.run(children[0].runId)).toMatchObject({ status: 'failed' });
  });

  test('that a cancelled run never read starts nothing, and is there in the next turn', async () => {
    const { api, model, redis, children, asRoot } = await startFamily(['Work']);
    const [{ runId, childSessionKey }] = children;
    await model.next('Work');
    await asRoot('sessions_send', { sessionKey: '1', message: 'Use tabs' });

    await api.cancel(runId);
    await expect.poll(() => redis.exists(`{brood}:inbox:${runId}`)).toBe(0);

    expect(await api.send(childSessionKey, 'Again')).toMatchObject({ targetDisposition: 'started' });
    expect(heard(await model.next('Work'))).toMatch(/Use tabs.*Again/s);
  });

  test('is refused by an idle target, where a message without a mode starts a turn', async () => {
    const { model, lead } = await startWithIdleChild();

    const refused = await step(
      model,
      lead,
      send('1', 'Never', { mode: 'steer' }),
      send('1', 'Never', { mode: 'resume' }),
    );
    expect(refused.toolResults).toMatchObject([{ code: 'target_idle' }, { code: 'not_paused' }]);

    expect((await step(model, refused, send('1', 'More'))).toolResults).toMatchObject([
      { targetDisposition: 'started' },
    ]);
    expect(heard(await model.next(hearing('More')))).not.toContain('Never');
  });
});

test('a follow-up is a turn of its own after the active one, and its answer comes to the sender', async () => {
  const { model, lead, children } = await startFamily(['Work']);
  const child = await model.next('Work');
  const afterSend = await step(model, lead, send('1', 'Then the docs', { mode: 'followup' }));
  const [sent] = afterSend.toolResults;
  expect(sent).toMatchObject({ targetDisposition: 'queued', delivery: { status: 'pending' } });

  const sameTurn = await step(model, child, tool('ls'));
  expect(heard(sameTurn)).not.toContain('Then the docs');
  (await step(model, sameTurn, 'Code done')).reply('Docs done');
  const woken = await step(model, afterSend, yieldTurn());

  expect(woken.results).toMatchObject([
    { runId: children[0].runId, result: 'Code done' },
    { runId: sent.runId, result: 'Docs done' },
  ]);
});

test.each(['resume', undefined])('mode %s resumes a paused child in the same run', async (mode) => {
  const { model, lead, children } = await startFamily(['Work']);
  (await model.next('Work')).reply(yieldTurn({ waitFor: 'message' }));
  const notified = await step(model, lead, yieldTurn());

  const afterSend = await step(model, notified, send('1', 'Never', { mode: 'steer' }));
  expect(afterSend.toolResults).toMatchObject([{ code: 'target_idle' }]);
  const answered = step(model, afterSend, send('1', 'Approved', { mode, timeoutSeconds: 600 }));
  (await model.next(hearing('Approved'))).reply('Shipped');

  expect((await answered).toolResults).toMatchObject([
    { runId: children[0].runId, targetDisposition: 'resumed', reply: 'Shipped' },
  ]);
});

describe('a notification', () => {
  const note = (message) => ({ sessionKey: '1', message, mode: 'notify' });

  test('wakes nothing, outlives a restart, and is read once in the next turn', async () => {
    const { api, brood, inProcess, model, lead, root, child } = await startWithIdleChild();
    const afterSend = await step(model, lead, tool('sessions_send', note('The build is red')));
    expect(afterSend.toolResults).toMatchObject([{ status: 'queued', runStarted: false, durability: 'durable' }]);
    afterSend.reply('Told it');
    await api.ended(root.runId);

    await brood.stop();
    const restarted = (await inProcess()).api;
    expect(model.calls('Work')).toHaveLength(1);
    for (const message of ['First', 'Second']) {
      await restarted.send(child.childSessionKey, message, { queueMode: 'followup' });
      const call = await model.next(hearing(message));
      expect(heard(call).match(/The build is red/g)).toHaveLength(1);
      call.reply('Noted');
    }
  });

  test('is refused when the queue is full, which evicts nothing', async () => {
    const { api, model, child, asRoot } = await startWithIdleChild();
    const texts = Array.from({ length: 20 }, (_, n) => `Note ${n}`);
    for (const text of texts) await asRoot('sessions_send', note(text));

    expect(await asRoot('sessions_send', note('Note 20'))).toMatchObject({ status: 'forbidden', code: 'queue_full' });
    expect(await asRoot('sessions_send', note('x'.repeat(12_001)))).toMatchObject({ code: 'too_large' });
    await api.send(child.childSessionKey, 'Go');
    expect(heard(await model.next('Work')).match(/Note \d+/g)).toEqual(texts);
  });

  test('does not outlive a reset', async () => {
    const { api, model, child, asRoot } = await startWithIdleChild();
    await asRoot('sessions_send', note('The build is red'));

    await api.ok('POST', `/v1/sessions/${child.childSessionKey}/reset`);
    await api.send(child.childSessionKey, 'Afresh');

    expect(heard(await model.next(hearing('Afresh')))).not.toContain('red');
  });

  test('is refused by a collector, like any message', async () => {
    const { asRoot } = await startFamily([['Count', { collect: true }]]);
    for (const mode of ['notify', 'followup']) {
      expect(await asRoot('sessions_send', { ...note('Hello'), mode })).toMatchObject({ code: 'one_shot' });
    }
  });
});

test('a send that has taken effect is not refused when its sender is deleted while it waits', async () => {
  const { api, model } = await startWorld({ config: { agents: { defaults: { sandbox: { mode: 'off' } } } } });
  const [sender, target] = [await api.start(), await api.start()];
  const sending = api.tool(sender.sessionKey, 'sessions_send', {
    sessionKey: target.sessionKey,
    message: 'Hello',
    timeoutSeconds: 50,
  });
  const asked = await model.next('Hello');

  await api.ok('DELETE', `/v1/sessions/${sender.sessionKey}`);
  asked.reply('Hi');

  const answer = await sending;
  expect(answer).toMatchObject({ status: 'accepted', sessionKey: target.sessionKey });
  expect(await api.run(answer.runId)).toMatchObject({ status: 'done', result: 'Hi' });
});
