import { readdir, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { conversationOf, parametersOf, startParent, subagents } from '../support/spawning.ts';
import { startWorld } from '../support/world.ts';

const channels = { chat: { threads: true, deliverTo: { queue: 'chat' } } };
const inChat = (world) =>
  startParent(world, {}, (message) => world.api.ok('POST', '/v1/channels/chat/messages', { message, sender: 'ann' }));

test('a child is told who it is beside its task; people see the bare task', async () => {
  const world = await startWorld({ config: { channels } });
  const parent = await inChat(world);

  const { call, task, childSessionKey } = await parent.child({ label: 'A "quoted"\nlabel' });

  const [briefing, ...rest] = call.said.at(-1).split('\n');
  expect(JSON.parse(briefing.slice(briefing.indexOf('{')))).toEqual({
    sessionKey: childSessionKey,
    requester: parent.sessionKey,
    label: 'A "quoted"\nlabel',
    channel: 'chat',
  });
  expect(rest).toEqual([task]);
  const history = await world.api.history(childSessionKey);
  expect(history).toMatchObject([{ role: 'user', text: task }]);
  expect(JSON.stringify(history)).not.toContain(parent.sessionKey);
});

describe('prompt caches', () => {
  test('equivalent children get the same bytes of system prompt and tools, whoever spawned them', async () => {
    const world = await startWorld({ files: { 'AGENTS.md': 'Be brief.', 'src/a': '' } });
    const [one, other] = [await startParent(world), await startParent(world)];
    const { call } = await one.child({ label: 'One', taskName: 'one' });
    await other.child({
      context: 'fork',
      cwd: 'src',
      runTimeoutSeconds: 99,
      attachments: [{ name: 'a', content: 'a' }],
    });
    call.reply(spawn('Child of a child'), yieldTurn());
    await world.api.spawn('Child from outside');
    await Promise.all([world.model.next('of a child'), world.model.next('from outside')]);

    const heads = world.model.calls('Child').map(({ body }) => JSON.stringify([body.messages[0], body.tools]));

    expect(heads).toEqual(Array(4).fill(heads[0]));
  });

  test('each request is a prefix of the next', async () => {
    const world = await startWorld();
    const { api, model } = world;
    const parent = await startParent(world);
    const [first, second] = [await parent.child(), await parent.child()];
    first.call.reply('First result');
    await api.ended(first.runId);
    await api.send(parent.sessionKey, 'A steer');
    await parent.calls(tool('ls'), tool('read', '{broken'));
    parent.call.reply('Waiting');
    await api.reaches(parent.runId, { status: 'waiting' });
    await api.send(parent.sessionKey, 'A question meanwhile');
    (await parent.next()).reply('An answer');
    second.call.reply('Second result');
    await parent.next();
    await parent.calls(tool('ls'));

    const requests = model.calls(parent.name);
    const stable = requests.map(({ body }) => JSON.stringify([body.tools, body.messages]).slice(0, -']]'.length));
    expect(requests.filter(({ blocks }) => blocks).length).toBeGreaterThan(1);
    for (const [n, text] of stable.slice(0, -1).entries()) expect(stable[n + 1].slice(0, text.length)).toBe(text);
  });
});

describe('tool schemas', () => {
  test("with the delegation tools and read, a child's first request is under 8.5 KB", async ({ annotate }) => {
    const allow = ['read', 'sessions_spawn', 'sessions_yield', 'subagents'];
    const parent = await startParent(await startWorld({ config: { tools: { allow } } }));

    const { call } = await parent.child();

    expect(call.toolNames.toSorted()).toEqual(allow);
    const bytes = Buffer.byteLength(JSON.stringify(call.body));
    await annotate(`${bytes} bytes`);
    expect(bytes).toBeLessThan(8500);
  });

  test('every built-in schema keeps to the keywords that all providers load', async () => {
    const world = await startWorld({
      config: { channels, tools: { profile: 'full' }, ...subagents({ allowAgents: ['*'] }, { other: {} }) },
    });
    const parent = await inChat(world);
    const { call } = await parent.child();
    function expectPlain({ type, description = '', enum: values, properties, required = [], items, ...rest }, place) {
      expect(rest, place).toEqual({});
      expect(['object', 'array', 'string', 'integer', 'number', 'boolean'], place).toContain(type);
      expect(description.length, place).toBeLessThan(200);
      if (values) expect([type, ...new Set(values.map((value) => typeof value))], place).toEqual(['string', 'string']);
      if (type === 'array') expectPlain(items, `${place}[]`);
      if (type !== 'object') return;
      expect(Object.keys(properties), place).toEqual(expect.arrayContaining(required));
      for (const [name, field] of Object.entries(properties)) expectPlain(field, `${place}.${name}`);
    }

    expect(parent.call.toolNames).toEqual(
      expect.arrayContaining(['message', 'agents_wait', 'edit', 'exec', 'process']),
    );
    for (const { function: offered } of [...parent.call.body.tools, ...call.body.tools]) {
      expect(offered.parameters.type).toBe('object');
      expectPlain(offered.parameters, offered.name);
    }
  });

  test('a session is offered only the parameters that it can use', async () => {
    const world = await startWorld({ config: { channels } });
    const parent = await inChat(world);
    const guest = await startParent({ ...world, api: await world.as('guest') });
    const optional = ['agentId', 'runtime', 'thread', 'completionTarget', 'visible'];
    const offered = (call) => optional.filter((name) => name in parametersOf(call, 'sessions_spawn').properties);

    expect(offered(parent.call)).toEqual(['thread', 'completionTarget', 'visible']);
    expect(offered(guest.call)).toEqual(['completionTarget']);
    expect(offered((await parent.child()).call)).toEqual([]);
    expect(guest.call.system).not.toContain('visible');
  });
});

test.each([
  [undefined, 'Stay responsive', 'consider delegating', 'consider delegating'],
  ['suggest', 'consider delegating', 'consider delegating', 'consider delegating'],
  ['prefer', 'Stay responsive', 'Stay responsive', 'Delegate the separable parts'],
])('delegationMode %s changes the guidance, and nothing else', async (delegationMode, inMain, inOther, inChild) => {
  const world = await startWorld({ config: subagents({ delegationMode }) });
  const main = await startParent(world, {}, (message) => world.api.send('agent:main:main', message));
  const other = await startParent(world);

  expect(main.call.system).toContain(inMain);
  expect(other.call.system).toContain(inOther);
  expect((await main.child()).call.system).toContain(inChild);
  expect(main.call.body.tools).toEqual(other.call.body.tools);
  for (const { call } of [main, other])
    expect(call.system).toMatch(/go to hidden children\. Only when the user wants a separate session/);
});

describe('workspace files', () => {
  const NAMES = ['AGENTS.md', 'SOUL.md', 'IDENTITY.md', 'USER.md', 'MEMORY.md'];
  const files = Object.fromEntries(NAMES.map((name) => [name, `\uFEFFText of\r\n${name}`]));
  const loaded = ({ system }) => NAMES.filter((name) => system.includes(`\nText of\n${name}`));

  test('a root loads all five, a child AGENTS.md alone, and a light child none', async () => {
    const parent = await startParent(await startWorld({ files }));

    expect(loaded(parent.call)).toEqual(NAMES);
    expect(loaded((await parent.child()).call)).toEqual(['AGENTS.md']);
    expect(loaded((await parent.child({ visible: true })).call)).toEqual(['AGENTS.md']);
    expect(loaded((await parent.child({ lightContext: true })).call)).toEqual([]);
  });

  test("tools run in cwd, while the files come from the target agent's workspace", async () => {
    const world = await startWorld({
      files: { 'AGENTS.md': 'For main', 'team/AGENTS.md': 'For the team', 'team/src/AGENTS.md': 'In cwd' },
      config: subagents({ allowAgents: ['team'] }, { team: { workspace: 'workspace/team' } }),
    });
    const { call, task } = await (await startParent(world)).child({ agentId: 'team', cwd: 'team/src' });

    call.reply(tool('read', { path: 'AGENTS.md' }));

    expect(call.system.match(/For main|For the team|In cwd/g)).toEqual(['For the team']);
    expect((await world.model.next(task)).toolResults).toEqual(['In cwd']);
  });

  test('a file that is not UTF-8 is named and left out, and the others are loaded', async () => {
    const world = await startWorld({ files: { ...files, 'AGENTS.md': Buffer.from('Say café', 'latin1') } });
    const { call } = await startParent(world);

    expect(call.system).toContain('[AGENTS.md is not UTF-8');
    expect(call.system).not.toContain('Say caf');
    expect(loaded(call)).toEqual(NAMES.slice(1));
  });

  test('a long file is cut, a changed one is read again, and a loop of links is passed over', async () => {
    const world = await startWorld({ files: { 'MEMORY.md': '文'.repeat(100_000) } });
    await symlink('AGENTS.md', join(world.workspace, 'AGENTS.md'));

    expect((await startParent(world)).call.system).toMatch(/\n文{20000}\n\[Cut at 20000 characters/);
    await writeFile(join(world.workspace, 'MEMORY.md'), 'Rewritten');
    expect((await startParent(world)).call.system).toContain('# MEMORY.md\nRewritten');
  });
});

test('attachments are staged read-only outside the workspace, and stay out of transcripts', async () => {
  const world = await startWorld();
  const parent = await startParent(world);
  const encoded = Buffer.from('secret two').toString('base64');
  const attachments = [
    { name: 'one.txt', content: 'secret one' },
    { name: 'two.txt', content: encoded, encoding: 'base64', mimeType: 'text/plain' },
  ];

  const { call, task, childSessionKey } = await parent.child({ attachments, attachAs: { mountPath: 'inputs' } });

  const histories = await Promise.all([parent.sessionKey, childSessionKey].map(world.api.history));
  const written = JSON.stringify(histories) + conversationOf(parent.call) + conversationOf(call);
  expect(written).not.toMatch(new RegExp(`secret|${encoded}`));
  const paths = JSON.parse(/\[.*\]/.exec(call.said[0])[0]);
  expect(paths[0]).toMatch(/\/inputs\/one\.txt$/);
  call.reply(tool('write', { path: paths[0], content: 'changed' }), ...paths.map((path) => tool('read', { path })));
  expect((await world.model.next(task)).toolResults.slice(1)).toEqual(['secret one', 'secret two']);
  expect(await readdir(world.workspace)).toEqual([]);
});

test('attachments stay out of the transcript when the whole call arrives as JSON text', async () => {
  const parent = await startParent(await startWorld());
  const args = JSON.stringify({ task: 'Work', attachments: [{ name: 'a', content: 'secret' }] });

  expect(await parent.spawn(JSON.stringify(args))).toMatchObject({ status: 'accepted' });
  expect(conversationOf(parent.call)).not.toContain('secret');
});

test('tools narrows what a child is offered', async () => {
  const parent = await startParent(await startWorld());
  const { call } = await parent.child({ tools: '{"allow":["read","ls","message"],"deny":"ls"}' });
  expect(call.toolNames).toEqual(['read']);
});
