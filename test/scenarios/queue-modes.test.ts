import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { heard, hearing, startFamily, step, UNSANDBOXED } from '../support/steering.ts';
import { startWorld } from '../support/world.ts';

/** The queue's principal owns what is started here, so that it may interrupt it. */
const WAYS_IN = {
  HTTP: async ({ api }) => api.send,
  async 'the queue'({ producer }) {
    const { add } = await producer();
    return (sessionKey, message, fields) => add('send', { sessionKey, message, ...fields });
  },
};

describe.each(Object.keys(WAYS_IN))('over %s', (way) => {
  /** A main session in its first model call. */
  async function startBusy() {
    const world = await startWorld({ config: { principals: { queue: { scopes: ['operator.write'] } } } });
    const sendTo = await WAYS_IN[way](world);
    const send = (message, queueMode) => sendTo('agent:main:main', message, { queueMode });
    const { runId } = await send('Begin');
    return { ...world, send, runId, call: await world.model.next('Begin') };
  }

  test('a message steers by default', async () => {
    const { api, model, send, runId, call } = await startBusy();

    expect(await send('Use tabs')).toMatchObject({ runId, targetDisposition: 'steered' });

    const steered = await step(model, call, 'Done with spaces');
    expect(steered.said).toEqual(['Begin', 'Use tabs']);
    steered.reply('Done with tabs');
    expect(await api.ended(runId)).toMatchObject({ result: 'Done with tabs' });
  });

  test('follow-ups are turns of their own, in order', async () => {
    const { api, model, send, runId, call } = await startBusy();
    const sent = [await send('Second', 'followup'), await send('Third', 'followup')];
    model.on('Begin', (later) => later.reply(`After ${later.said.at(-1)}`));

    call.reply('After Begin');

    const runs = await Promise.all([{ runId }, ...sent].map((one) => api.ended(one.runId)));
    expect(runs.map(({ result }) => result)).toEqual(['After Begin', 'After Second', 'After Third']);
  });

  test('collected messages are merged into one later turn', async () => {
    const { api, model, send, runId, call } = await startBusy();
    const first = await send('Milk', 'collect');
    expect(await send('Eggs', 'collect')).toMatchObject({ runId: first.runId, targetDisposition: 'collected' });

    const merged = await step(model, call, 'Begun');

    expect(await api.run(runId)).toMatchObject({ result: 'Begun' });
    expect(heard(merged)).toMatch(/Milk\s+Eggs$/);
    expect(await send('Bread', 'collect')).toMatchObject({ targetDisposition: 'queued' });
  });

  test('an interrupt replaces the active run, ahead of what was queued', async () => {
    const { api, model, send, runId, call } = await startBusy();
    await send('Later', 'followup');

    const sent = await send('Stop', 'interrupt');

    await call.aborted;
    expect(await api.run(runId)).toMatchObject({ status: 'cancelled', code: 'interrupted' });
    const replacement = await model.next('Begin');
    expect(heard(replacement)).toMatch(/^Begin\n.*A newer message replaced it."\s+Stop$/s);
    expect(heard(await step(model, replacement, 'Stopped'))).toContain('Later');
    expect(await api.run(sent.runId)).toMatchObject({ result: 'Stopped' });
  });
});

test("a session's own queue mode applies unless the message names one", async () => {
  const { api, model } = await startWorld();
  const { sessionKey } = await api.start('Begin', { queueMode: 'followup' });
  await model.next('Begin');

  expect(await api.send(sessionKey, 'Later')).toMatchObject({ targetDisposition: 'queued' });
  expect(await api.send(sessionKey, 'Now', { queueMode: 'steer' })).toMatchObject({ targetDisposition: 'steered' });
});

test('a message with its own destination, model or budget gets a run of its own', async () => {
  const { api, model, children } = await startFamily(['Work']);
  await model.next('Work');

  for (const queueMode of ['steer', 'collect', 'interrupt']) {
    for (const own of [{ deliverTo: { queue: 'answers' } }, { model: 'local/other' }, { budget: { tokens: 9000 } }]) {
      const sent = await api.send(children[0].childSessionKey, 'Mine', { queueMode, ...own });
      expect(sent).toMatchObject({ targetDisposition: 'queued' });
    }
  }
});

test('a full backlog refuses a new run, but not the message that a paused one is waiting for', async () => {
  const { api, model } = await startWorld({ config: { principals: { maxBacklog: 1 } } });
  const { runId, childSessionKey } = await api.spawn('Work');
  (await model.next('Work')).reply(yieldTurn({ waitFor: 'message' }));
  await api.reaches(runId, { waitingFor: 'message' });

  const another = { message: 'More', queueMode: 'followup' };
  expect((await api.request('POST', `/v1/sessions/${childSessionKey}/messages`, another)).body.code).toBe(
    'backlog_full',
  );
  expect(await api.send(childSessionKey, 'Go on')).toMatchObject({ runId, targetDisposition: 'resumed' });
});

describe('an interrupt', () => {
  test.each([
    ['a root session', (api) => api.start('Work')],
    ['a child', (api) => api.spawn('Work')],
  ])('ends the command that %s is running, and the model is told so', async (_, start) => {
    const { api, model, workspace } = await startWorld({ config: UNSANDBOXED });
    const started = await start(api);
    (await model.next('Work')).reply(tool('exec', { command: 'touch started; sleep 600' }));
    await expect.poll(() => existsSync(join(workspace, 'started'))).toBe(true);

    const sent = await api.send(started.sessionKey ?? started.childSessionKey, 'Stop', { queueMode: 'interrupt' });

    const next = await model.next(hearing('Stop'));
    expect(next.toolResults).toEqual([expect.stringContaining('may or may not have taken effect')]);
    next.reply('Stopped');
    expect(await api.ended(sent.runId)).toMatchObject({ status: 'done', result: 'Stopped' });
  });

  test('leaves a child its run and its requester', async () => {
    const { api, model, lead, children } = await startFamily(['Work']);
    const [{ runId, childSessionKey }] = children;
    const dropped = await model.next('Work');

    await api.send(childSessionKey, 'Change course', { queueMode: 'interrupt' });

    await dropped.aborted;
    (await model.next(hearing('Change course'))).reply('Changed');
    expect((await step(model, lead, yieldTurn())).results).toMatchObject([{ runId, result: 'Changed' }]);
  });

  test("of a root run that waits in a tool call loses none of its children's results", async () => {
    const { api, model } = await startWorld();
    const { sessionKey, runId } = await api.start('Lead');
    const lead = await step(model, await model.next('Lead'), spawn('Work'));
    lead.reply(tool('subagents', { action: 'wait', runId: 'last', timeoutSeconds: 60 }));
    await api.reaches(runId, { waitingFor: 'calls' });

    await api.send(sessionKey, 'Stop', { queueMode: 'interrupt' });
    (await model.next(hearing('Stop'))).reply('Stopped');
    (await model.next('Work')).reply('Worked');

    expect((await model.next('Lead')).results).toMatchObject([{ result: 'Worked' }]);
  });

  test('needs control of the session, where a steer does not', async () => {
    const { api, as, model } = await startWorld();
    const { sessionKey } = await api.start('Begin');
    await model.next('Begin');
    const colleague = await as('colleague', { scopes: ['operator.write'] });

    const interrupt = { message: 'Stop', queueMode: 'interrupt' };
    expect((await colleague.request('POST', `/v1/sessions/${sessionKey}/messages`, interrupt)).status).toBe(403);
    expect(await colleague.send(sessionKey, 'A hint')).toMatchObject({ targetDisposition: 'steered' });
  });
});
