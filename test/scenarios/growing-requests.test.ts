// Each request of a session begins with the one before it, which keeps a provider's cache and signatures valid.
import { appendFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { serveMock } from '../../services/run-executor/src/model/testing/servers.ts';
import { Random } from '../simulation/random.ts';
import { finish, lead, runOf } from '../support/delegation.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { conversationOf, sessionPath } from '../support/spawning.ts';
import { startWorld } from '../support/world.ts';

const PRIVATE = { completionTarget: 'parent' };
const CACHE_MARKS = ['cache_control', 'prompt_cache_breakpoint'];

/** The request as a provider's cache sees it: one text, without the marks that move along with its end. */
function cached(body) {
  const { tools, system, systemInstruction, instructions, messages, contents, input } = body;
  const parts = [tools, system, systemInstruction, instructions, messages ?? contents ?? input];
  return JSON.stringify(parts, (key, value) => (CACHE_MARKS.includes(key) ? undefined : value));
}

test.each([
  ['openai-completions', 'qwen3'],
  ['openai-completions', 'devstral'],
  ['openai-responses', 'gpt-5.5'],
  ['anthropic-messages', 'claude-sonnet-5-5'],
  ['google-generative-ai', 'gemini-3.5-flash'],
])('on %s (%s), requests only grow through wakes, steers, empty replies and edited files', async (kind, id) => {
  const random = new Random(id.length);
  let [moves, children] = [0, 0];
  const child = (args = {}) => spawn(`Child ${++children}`, { model: 'local/scripted', ...args });
  const steerThen = async (reply) => {
    await world.api.send('agent:main:main', `Steer ${moves}`);
    return reply;
  };
  const MOVES = [
    () => ({ toolCalls: [child(), child(PRIVATE), yieldTurn({ until: 'any', message: 'A note' })] }),
    () => ({ toolCalls: [child({ context: 'fork' }), yieldTurn()] }),
    () => ({ toolCalls: [child(PRIVATE)] }),
    () => steerThen({ toolCalls: [tool('ls')] }),
    () => steerThen({ content: 'An answer' }),
    () => ({ content: '' }),
    () => ({ content: 'An answer' }),
    async () => {
      await appendFile(join(world.workspace, 'MEMORY.md'), `\nFact ${moves}`);
      return { toolCalls: [child(), yieldTurn()] };
    },
  ];
  const script = [...MOVES, ...MOVES].map((move) => [random.next(), move]).sort(([a], [b]) => a - b);
  const { model, received } = await serveMock({ response: () => script[moves++]?.[1]() ?? { content: 'The end' } });
  const { baseUrl, apiKey } = model(kind).provider;
  const world = await startWorld({
    files: { 'MEMORY.md': 'Facts' },
    config: {
      models: { providers: { real: { api: kind, baseUrl, apiKey } } },
      agents: { defaults: { model: `real/${id}`, subagents: { maxChildrenPerAgent: 20 } } },
    },
  });
  world.model.on('Child', (call) => call.reply('Found'));

  while (moves <= script.length) {
    const { runId } = await world.api.send('agent:main:main', `Question ${moves}`);
    expect(await world.api.ended(runId)).toMatchObject({ status: 'done' });
  }

  const requests = received.map(({ body }) => cached(body));
  for (const [place, request] of requests.slice(1).entries()) {
    const before = requests[place].slice(0, -']]'.length);
    expect(request.slice(0, before.length), `request ${place + 1}`).toBe(before);
  }
  expect(requests.at(-1)).toMatch(/Recently Completed/);
  expect(requests.at(-1)).toMatch(/MEMORY.md has this added/);
});

test('a block is added only when it changes, a result is quoted once, and people see none of it', async () => {
  const world = await startWorld();
  const { api, model } = world;
  const { runId, sessionKey } = await lead(world, spawn('Ann'), spawn('Bob'), spawn('Cy'), yieldTurn());
  const events = await api.events(sessionKey);
  const ask = async (message) => {
    const sent = await api.send(sessionKey, message);
    const call = await model.next('Lead');
    call.reply('Not yet');
    await events.until((event) => event.runId === sent.runId && event.run?.status === 'done');
    return conversationOf(call);
  };
  await finish(world, 'Ann');
  for (const task of ['Bob', 'Cy']) await runOf(api, task, { status: 'running' });
  await api.reaches(runId, { status: 'waiting' });

  await ask('First');
  expect((await ask('Second')).match(/Runtime status/g)).toHaveLength(1);
  await finish(world, 'Bob');
  const third = await ask('Third');
  expect((await ask('Fourth')).match(/Runtime status/g)).toHaveLength(2);

  expect(third.match(/Ann done|Bob done/g)).toEqual(['Ann done', 'Bob done']);
  const read = await api.tool(sessionKey, 'sessions_history', { sessionKey, includeTools: true });
  expect(JSON.stringify([await api.history(sessionKey), events.seen, read])).not.toContain('Runtime status');
  const page = await api.ok('GET', `${sessionPath(sessionKey)}/history?limit=4`);
  expect(page.messages.map(({ text }) => text)).toEqual(['Third', 'Not yet', 'Fourth', 'Not yet']);
});

test("a fork is not given its parent's blocks", async () => {
  const world = await startWorld();
  await lead(world, spawn('Ann'), yieldTurn());
  await finish(world, 'Ann');
  const woken = await world.model.next('Lead');

  woken.reply(spawn('Fork', { context: 'fork' }));

  expect(woken.blocks).toContain('Ann');
  expect((await world.model.next('Fork')).blocks).toBeUndefined();
});

test("a private turn's blocks leave no other private result for later public turns", async () => {
  const world = await startWorld();
  const { api, model } = world;
  const { runId } = await lead(world, spawn('Middle'), spawn('Ann', PRIVATE));
  (await model.next('Middle')).reply(spawn('Leaf', PRIVATE), spawn('Slow'), yieldTurn());
  (await model.next('Lead')).reply('Waiting');
  await finish(world, 'Leaf', 'A secret');
  await api.reaches(runId, { status: 'waiting' });

  await finish(world, 'Ann');

  const inPrivate = await model.next('Lead');
  expect(inPrivate.blocks).toContain('Leaf');
  expect(conversationOf(inPrivate)).not.toContain('A secret');
});

test('an edited workspace file is told as a message, on any executor, and is in the prompt after a reset', async () => {
  const world = await startWorld({ files: { 'MEMORY.md': 'Likes tea', 'USER.md': 'Ann' } });
  world.model.on(/./, (call) => call.reply('Yes'));
  const ask = async (api) => {
    await api.ended((await api.send('agent:main:main', 'Hello')).runId);
    return world.model.calls().at(-1);
  };
  const first = await ask(world.api);
  await writeFile(join(world.workspace, 'MEMORY.md'), 'Likes coffee');
  await rm(join(world.workspace, 'USER.md'));
  await world.brood.stop();
  const { api } = await world.inProcess();

  await ask(api);
  const later = await ask(api);

  expect(later.system).toBe(first.system);
  expect(conversationOf(later).match(/USER.md is gone|Likes \w+/g)).toEqual([
    'Likes tea',
    'USER.md is gone',
    'Likes coffee',
  ]);
  await api.ok('POST', `${sessionPath('agent:main:main')}/reset`);
  expect((await ask(api)).system).toMatch(/# MEMORY.md\nLikes coffee$/);
});
