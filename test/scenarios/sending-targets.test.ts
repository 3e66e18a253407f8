// Whom `sessions_send` can reach, and sessions that send to each other.
import { expect, test } from 'vitest';
import { spawn, tool } from '../support/model.ts';
import { heard, send, startFamily, step, UNSANDBOXED } from '../support/steering.ts';
import { startWorld } from '../support/world.ts';

/** Root sessions of these names, each in its first model call. */
async function startPeers(names, config = {}) {
  const world = await startWorld({ config: { ...UNSANDBOXED, ...config } });
  const start = async (name) => ({
    ...(await world.api.start(name, { label: name })),
    call: await world.model.next(name),
  });
  return { ...world, peers: await Promise.all(names.map(start)) };
}

test('the target is a session key, which wins, a label or an agent', async () => {
  const { api, peers } = await startPeers(['Ann', 'Bob', 'Cy', 'Cy']);
  const [ann, bob, cy] = peers.map(({ sessionKey }) => sessionKey);
  const to = (target) => api.tool(ann, 'sessions_send', { message: 'Hello', ...target });

  expect(await to({ label: 'Bob' })).toMatchObject({ sessionKey: bob });
  expect(await to({ sessionKey: cy, label: 'Bob', agentId: 'main' })).toMatchObject({ sessionKey: cy });
  expect(await to({ agentId: 'main' })).toMatchObject({
    sessionKey: 'agent:main:main',
    targetDisposition: 'started',
  });
  expect(await to({ label: 'Cy' })).toMatchObject({ code: 'ambiguous_target', error: expect.stringContaining(cy) });
  expect(await to({ label: 'Dee' })).toMatchObject({ code: 'not_found' });
  expect(await to({ label: 'Ann' })).toMatchObject({ code: 'self_send' });
  expect(await to({})).toMatchObject({ status: 'error', error: expect.stringContaining('sessionKey') });

  const own = await api.tool(ann, 'sessions_spawn', { task: 'Work', label: 'Cy' });
  expect(await to({ label: 'Cy' })).toMatchObject({ sessionKey: own.childSessionKey });
});

test('two that steer each other and wait both go on', async () => {
  const { model, peers } = await startPeers(['Ann', 'Bob']);
  const ask = (from, to) => step(model, from.call, send(to.sessionKey, 'You first', { timeoutSeconds: 600 }));

  const calls = await Promise.all([ask(peers[0], peers[1]), ask(peers[1], peers[0])]);

  for (const call of calls) {
    expect(call.toolResults).toMatchObject([{ status: 'accepted', targetDisposition: 'steered' }]);
    expect(heard(call)).toContain('You first');
  }
});

test('two that queue behind each other and wait go on at the first timeout', async () => {
  const { api, model, peers } = await startPeers(['Ann', 'Bob']);
  const [ann, bob] = peers;
  model.on(/Ann|Bob/, (call) => call.reply('Done'));

  ann.call.reply(send(bob.sessionKey, 'You first', { mode: 'followup', timeoutSeconds: 600 }));
  await api.reaches(ann.runId, { waitingFor: 'calls' });
  bob.call.reply(send(ann.sessionKey, 'No, you', { mode: 'followup', timeoutSeconds: 0.05 }));

  for (const { runId } of peers) expect(await api.ended(runId)).toMatchObject({ status: 'done' });
});

test('one does not wait for the run that is waiting for it', async () => {
  const { api, model, peers } = await startPeers(['Ann', 'Bob']);
  const [ann, bob] = peers;
  bob.call.reply('Idle');
  await api.ended(bob.runId);

  ann.call.reply(send(bob.sessionKey, 'Which day?', { timeoutSeconds: 600 }));
  const asksBack = await step(
    model,
    await model.next('Bob'),
    send(ann.sessionKey, 'Which week?', { timeoutSeconds: 600 }),
  );

  expect(asksBack.toolResults).toMatchObject([{ status: 'accepted', runId: ann.runId }]);
  expect(heard(await model.next('Ann'))).toContain('Which week?');
});

test.each(['followup', undefined])('a ring that forwards with mode %s ends at the hop limit', async (mode) => {
  const names = ['Ann', 'Bob', 'Cy'];
  const { api, model, peers } = await startPeers(names, { session: { maxMessageHops: 5 } });
  const answers = [];
  const forwarded = new Set();
  model.on(/Ann|Bob|Cy/, (call) => {
    answers.push(...call.toolResults);
    const hop = Number(
      heard(call)
        .match(/(?<=Hop )\d+/g)
        ?.at(-1) ?? 0,
    );
    if (hop === 0 || forwarded.has(hop)) return call.reply('Passed on');
    forwarded.add(hop);
    call.reply(send(peers[(hop + 1) % 3].sessionKey, `Hop ${hop + 1}`, { mode }));
  });
  for (const { call } of peers.slice(1)) call.reply('Idle');

  peers[0].call.reply(send(peers[1].sessionKey, 'Hop 1', { mode }));

  await expect.poll(() => answers).toContainEqual(expect.objectContaining({ code: 'hop_limit' }));
  const unfinished = async () => (await api.ok('GET', '/v1/runs')).runs.filter(({ status }) => status !== 'done');
  await expect.poll(unfinished).toEqual([]);
  expect([...forwarded]).toEqual([1, 2, 3, 4, 5]);
});

test('a child sends only to its own descendants, and has no message tool', async () => {
  const config = { ...UNSANDBOXED, tools: { profile: 'full' } };
  const { api, model, root, children } = await startFamily(['Work', 'Rest'], config);
  const child = await step(model, await model.next('Work'), spawn('Dig'));
  const targets = [root.sessionKey, children[1].childSessionKey, child.toolResults[0].childSessionKey];

  const after = await step(
    model,
    child,
    ...targets.map((key) => send(key, 'Hello')),
    tool('message', { message: 'Hi' }),
  );

  const refused = { status: 'forbidden', code: 'not_descendant' };
  expect(after.toolResults).toMatchObject([refused, refused, { status: 'accepted' }, { code: 'tool_not_allowed' }]);
  expect(after.toolNames).not.toContain('message');
  const overHttp = { sessionKey: root.sessionKey, message: 'Hello', mode: 'notify' };
  expect(await api.tool(children[0].childSessionKey, 'sessions_send', overHttp)).toMatchObject(refused);
});
