import { describe, expect, test } from 'vitest';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { subagents } from '../support/spawning.ts';
import { heard, startFamily, step } from '../support/steering.ts';
import { startWorld } from '../support/world.ts';

const wait = (args) => tool('subagents', { action: 'wait', ...args });

describe('the list of sub-agents', () => {
  test("shows the caller's whole tree and nobody else's, to the model and over HTTP alike", async () => {
    const { api, model, lead, children, asRoot } = await startFamily([
      ['Finish', { taskName: 'quick', label: 'Quick one' }],
      'Break',
      'Delegate',
    ]);
    await api.spawn('A stranger');
    (await model.next('Finish')).reply('Finished');
    (await model.next('Break')).fail(400, 'no such luck');
    (await model.next('Delegate')).reply(spawn('Dig'), yieldTurn());
    await Promise.all([model.next('Dig'), api.ended(children[0].runId), api.ended(children[1].runId)]);
    await api.reaches(children[2].runId, { status: 'waiting' });

    const overHttp = await asRoot('subagents');

    expect(overHttp.tasks).toMatchObject([
      {
        index: 1,
        runId: children[0].runId,
        sessionKey: children[0].childSessionKey,
        taskName: 'quick',
        label: 'Quick one',
        status: 'done',
        outcome: { status: 'done' },
        deliveryStatus: 'pending',
      },
      { index: 2, outcome: { status: 'failed', error: expect.stringContaining('no such luck') } },
      { index: 3, status: 'waiting', waitingFor: 'results' },
      { index: 4, task: 'Dig', status: 'running' },
    ]);
    expect((await step(model, lead, tool('subagents'))).toolResults).toEqual([overHttp]);
    expect((await api.tool(children[2].childSessionKey, 'subagents')).tasks).toMatchObject([{ task: 'Dig' }]);
  });

  test('drops a run half an hour after it ended, and its id still finds it', async () => {
    const { api, model, redis, root, children, asRoot } = await startFamily([['Old', { taskName: 'old' }]]);
    const [{ runId }] = children;
    (await model.next('Old')).reply('Long ago');
    await api.ended(runId);
    const age = (minutes) => redis.zincrby(`{brood}:ended:${root.sessionKey}`, -minutes * 60_000, runId);

    await age(29);
    expect(await asRoot('subagents')).toMatchObject({ total: 1 });
    await age(2);
    expect(await asRoot('subagents')).toMatchObject({ total: 0 });
    expect(await asRoot('subagents', { action: 'result', runId: 'old' })).toMatchObject({ code: 'not_found' });
    expect(await asRoot('subagents', { action: 'result', runId })).toMatchObject({ text: 'Long ago' });
  });

  test('comes in pages', async () => {
    const tasks = Array.from({ length: 101 }, (_, n) => `Job ${n}`);
    const { asRoot } = await startFamily(tasks, subagents({ maxChildrenPerAgent: 101, maxConcurrent: 1 }));

    const first = await asRoot('subagents');
    const second = await asRoot('subagents', { offset: first.nextOffset });

    expect([...first.tasks, ...second.tasks].map(({ task }) => task)).toEqual(tasks);
    expect(second.nextOffset).toBeUndefined();
    expect(await asRoot('subagents', { action: 'wait', runId: 'all', timeoutSeconds: 0 })).toMatchObject({
      omitted: 1,
    });
  });
});

test('a run is named by id, session key, index, last, all, task name or an unambiguous prefix', async () => {
  const names = ['test', 'test-api', 'review'];
  const { children, asRoot } = await startFamily(names.map((taskName) => ['Work', { taskName }]));
  const look = (handle) => asRoot('subagents', { action: 'wait', runIds: [handle], timeoutSeconds: 0 });
  const named = async (handle) => (await look(handle)).tasks.map(({ taskName }) => taskName);

  expect(await named(children[1].runId)).toEqual(['test-api']);
  expect(await named(children[1].childSessionKey)).toEqual(['test-api']);
  expect(await named('2')).toEqual(['test-api']);
  expect(await named('last')).toEqual(['review']);
  expect(await named('all')).toEqual(names);
  expect(await named('test')).toEqual(['test']);
  expect(await named('rev')).toEqual(['review']);
  expect(await named('4')).toEqual([]);
  expect(await look('te')).toMatchObject({
    code: 'ambiguous_target',
    error: expect.stringMatching(`${children[0].runId}.*${children[1].runId}`),
  });
  expect(await asRoot('subagents', { action: 'cancel', runId: 2 })).toMatchObject({ cancelled: [children[1].runId] });
});

describe('waiting for sub-agents', () => {
  test('holds no executor slot, and leaves the result to be delivered', async () => {
    const { api, model, root, lead, children } = await startFamily(['Work'], { executor: { slots: 1 } });
    const [{ runId }] = children;

    lead.reply(wait({ runIds: [runId], timeoutSeconds: 60 }));
    const child = await model.next('Work');
    expect(await api.run(root.runId)).toMatchObject({ status: 'waiting', waitingFor: 'calls' });
    child.reply('Worked');

    const woken = await model.next('Lead');
    expect(woken.toolResults).toMatchObject([{ reason: 'completed', tasks: [{ runId, result: 'Worked' }] }]);
    expect(woken.results).toMatchObject([{ runId, result: 'Worked' }]);
  });

  test('times out without cancelling, and a timeout of 0 reads a snapshot', async () => {
    const { model, lead, children, asRoot } = await startFamily(['Work']);
    const runIds = [children[0].runId];
    await model.next('Work');
    const stillRunning = { reason: 'timeout', tasks: [{ status: 'running' }] };

    expect((await step(model, lead, wait({ runIds, timeoutSeconds: 0.05 }))).toolResults).toMatchObject([stillRunning]);
    for (const timeoutSeconds of [0.05, 0]) {
      expect(await asRoot('subagents', { action: 'wait', runIds, timeoutSeconds })).toMatchObject(stillRunning);
    }
  });

  test('over HTTP returns at the first completion or the last, and consumes no delivery', async () => {
    const { model, asRoot } = await startFamily(['First', 'Second']);
    const [any, all] = ['any', 'all'].map((until) => asRoot('subagents', { action: 'wait', runId: 'all', until }));
    const second = await model.next('Second');

    (await model.next('First')).reply('One');
    expect(await any).toMatchObject({ reason: 'completed', tasks: [{ result: 'One' }, { status: 'running' }] });
    second.reply('Two');
    expect((await all).tasks).toMatchObject(['One', 'Two'].map((result) => ({ result, deliveryStatus: 'pending' })));
  });

  test('asks for attention when a child pauses, and when a message comes for the caller', async () => {
    const { api, model, root, lead } = await startFamily(['Pause', 'Work']);
    const parked = () => api.reaches(root.runId, { waitingFor: 'calls' });

    const afterPause = step(model, lead, wait({ runIds: ['1'], timeoutSeconds: 60 }));
    await parked();
    (await model.next('Pause')).reply(yieldTurn({ waitFor: 'message' }));
    expect((await afterPause).toolResults).toMatchObject([{ reason: 'attention', tasks: [{ waitingFor: 'message' }] }]);

    const afterMessage = step(model, await afterPause, wait({ runIds: ['2'], timeoutSeconds: 60 }));
    await parked();
    await api.send(root.sessionKey, 'Any news?');
    expect((await afterMessage).toolResults).toMatchObject([{ reason: 'attention' }]);
    expect(heard(await afterMessage)).toContain('Any news?');
  });

  test("does not wait for another tree's run or for nothing, and refuses what is out of range", async () => {
    const { api } = await startWorld();
    const [{ sessionKey }, { runId }] = await Promise.all([api.start('Lead'), api.spawn('A stranger')]);
    const ask = (args) => api.tool(sessionKey, 'subagents', { action: 'wait', timeoutSeconds: 60, ...args });

    expect(await ask({ runIds: [runId] })).toMatchObject({ reason: 'unavailable', tasks: [], unavailable: [runId] });
    expect(await ask({ runIds: ['all'] })).toMatchObject({ reason: 'unavailable', tasks: [] });
    for (const args of [{}, { runIds: Array(33).fill(runId) }, { runIds: [runId], timeoutSeconds: 61 }]) {
      expect(await ask(args)).toMatchObject({ status: 'error', error: expect.stringMatching(/runIds|timeoutSeconds/) });
    }
  });
});

describe('reading sessions', () => {
  test('lists sessions newest first in pages, and the agents that can be spawned', async () => {
    const agents = { entries: { main: { subagents: { allowAgents: ['critic'] } }, critic: {}, hermit: {} } };
    const { model, root, lead, children, asRoot } = await startFamily(['One', ['Two', { agentId: 'critic' }]], {
      agents,
    });
    const keysOf = ({ sessions }) => sessions.map(({ sessionKey }) => sessionKey);
    const [one, two] = children.map(({ childSessionKey }) => childSessionKey);

    const [page, spawnable] = (await step(model, lead, tool('sessions_list', { limit: 2 }), tool('agents_list')))
      .toolResults;

    expect(keysOf(page)).toEqual([two, one]);
    expect(keysOf(await asRoot('sessions_list', { cursor: page.nextCursor }))).toEqual([root.sessionKey]);
    expect(keysOf(await asRoot('sessions_list', { agentId: 'critic' }))).toEqual([two]);
    expect(spawnable.agents.map(({ id }) => id)).toEqual(['main', 'critic']);
  });

  test('pages back through a history, and shows tool calls only when asked', async () => {
    const { api, model, lead, children, asRoot } = await startFamily([['Look', { taskName: 'look' }]]);
    (await step(model, await model.next('Look'), tool('ls'))).reply('Nothing here');
    await api.ended(children[0].runId);
    const history = (args) => asRoot('sessions_history', { sessionKey: 'look', ...args });

    const [last] = (await step(model, lead, tool('sessions_history', { sessionKey: 'look', limit: 1 }))).toolResults;
    const first = await history({ before: last.nextBefore });

    expect(last.messages).toEqual([{ role: 'assistant', text: 'Nothing here' }]);
    expect(first).toEqual({ sessionKey: children[0].childSessionKey, messages: [{ role: 'user', text: 'Look' }] });
    expect((await history({ includeTools: true })).messages).toMatchObject([
      {},
      { toolCalls: 'ls({})' },
      { role: 'tool' },
      {},
    ]);
  });

  test('bounds each message of a history, and the page', async () => {
    const { api, model } = await startWorld();
    model.on('Talk', (call) => call.reply('x'.repeat(5000)));
    const { sessionKey } = await api.start('Talk');
    const sent = [];
    for (let n = 0; n < 14; n++) sent.push(await api.send(sessionKey, 'More', { queueMode: 'followup' }));
    await api.ended(sent.at(-1).runId);

    const { messages, nextBefore } = await api.tool(sessionKey, 'sessions_history', { sessionKey, limit: 200 });

    expect(messages.at(-1).text).toMatch(/^x{3999}… \[cut: 5000 characters\]$/);
    expect(JSON.stringify(messages).length).toBeLessThan(51_000);
    expect(nextBefore).toBeGreaterThan(0);
  });
});

test('a tool call repeated with its Idempotency-Key gets the first answer, and takes effect once', async () => {
  const { api, model, root, children } = await startFamily(['Work']);
  const call = (key, name, args) =>
    api.request('POST', `/v1/tools/${name}`, { sessionKey: root.sessionKey, args }, { 'idempotency-key': key });
  const steer = { sessionKey: '1', message: 'Hurry' };
  const child = await model.next('Work');
  const [listed, sent] = [await call('a', 'subagents'), await call('b', 'sessions_send', steer)];

  expect((await call('b', 'sessions_send', steer)).body).toEqual(sent.body);
  expect((await call('a', 'sessions_send', steer)).status).toBe(409);
  const steered = await step(model, child, 'Nearly');
  expect(heard(steered).match(/Hurry/g)).toHaveLength(1);
  steered.reply('Worked');
  await api.ended(children[0].runId);
  expect((await call('a', 'subagents')).body).toEqual(listed.body);
});
