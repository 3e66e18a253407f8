import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { mcpServersSchema } from '@brood/shared';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { createMcpHandler } from '@modelcontextprotocol/server';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { processesWith } from '../acp/testing/index.ts';
import { McpServers } from './index.ts';
import { currentServer, newState } from './testing/current-server.ts';
import { testServer } from './testing/server.ts';

const SECRET = 'a-key-that-the-test-made-up';
const NAMES = ['add', 'child', 'crash', 'echo', 'fail', 'freeze', 'large', 'stall', 'stallReading', 'state', 'wait'];

function stdio(more = {}) {
  return { command: process.execPath, args: [join(import.meta.dirname, 'testing/server.ts'), randomUUID()], ...more };
}

async function http(more = {}) {
  const sessions = new Map();
  const server = createServer(async (request, response) => {
    if (request.headers.authorization !== `Bearer ${SECRET}`) {
      return response.writeHead(401).end(`${request.headers.authorization} is wrong`);
    }
    const id = request.headers['mcp-session-id'];
    if (id) return sessions.get(id)?.handleRequest(request, response) ?? response.writeHead(404).end();
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (created) => void sessions.set(created, transport),
      onsessionclosed: (closed) => void sessions.delete(closed),
    });
    await testServer().connect(transport);
    await transport.handleRequest(request, response);
  });
  const start = (port) => once(server.listen(port, '127.0.0.1'), 'listening');
  const stop = () => {
    server.close().closeAllConnections();
    sessions.clear();
  };
  await start(0);
  onTestFinished(stop);
  const { port } = server.address();
  const settings = { url: `http://127.0.0.1:${port}/mcp`, headers: { Authorization: `Bearer ${SECRET}` }, ...more };
  return { settings, sessions, stop, restart: () => start(port) };
}

function open(settings) {
  const problems = [];
  const options = { baseDir: import.meta.dirname, onProblem: (problem) => problems.push(problem) };
  const servers = new McpServers(mcpServersSchema.parse(settings), options);
  onTestFinished(() => servers.close());
  const find = async (name) => (await servers.tools()).find((tool) => tool.name === name);
  const call = async (name, args = {}, signal = new AbortController().signal) => (await find(name)).call(args, signal);
  const state = async () => JSON.parse((await call('s__state')).text);
  return { servers, problems, find, call, state };
}

describe.for([
  { name: 'a command', settingsFor: stdio },
  { name: 'HTTP', settingsFor: async (more) => (await http(more)).settings },
])('over $name', ({ settingsFor }) => {
  test('every page of tools is listed, in the same array until the server announces a change', async () => {
    const { servers, call, find } = open({ s: await settingsFor() });
    const tools = await servers.tools();
    expect(tools.map(({ name }) => name)).toEqual(NAMES.map((name) => `s__${name}`));
    expect(await call('s__echo', { word: 'привет' })).toEqual({ text: '{"word":"привет"}', isError: false });
    expect(await servers.tools()).toBe(tools);

    await call('s__add', { tools: [{ name: 'new', inputSchema: { type: 'object' } }] });
    await expect.poll(() => find('s__new')).toBeDefined();
  });

  test('an abort cancels that call alone, and a failure is a result', async () => {
    const { call, state } = open({ s: await settingsFor() });
    const controller = new AbortController();
    await call('s__echo', {}, controller.signal);
    const waiting = call('s__wait', {}, controller.signal);
    await expect.poll(state).toMatchObject({ waiting: 1 });
    controller.abort();
    await expect(waiting).rejects.toBe(controller.signal.reason);
    await expect.poll(state).toMatchObject({ cancelled: 1 });
    expect(await call('s__fail', { text: 'no such row' })).toEqual({
      text: expect.stringMatching(/no such row/),
      isError: true,
    });
    expect(await call('s__echo', 'text')).toEqual({ text: 'The arguments must be a JSON object.', isError: true });
  });

  test('a slow tool times out, and a server that still answers is kept', async () => {
    const { call, state } = open({ s: await settingsFor({ timeoutSeconds: 1 }) });
    expect(await call('s__wait')).toEqual({
      text: 'The MCP server "s" did not answer within 1 seconds.',
      isError: true,
    });
    await expect.poll(state).toMatchObject({ cancelled: 1 });
  });

  test('long output is cut, and a flood is refused', async () => {
    const { call } = open({ s: await settingsFor() });
    expect((await call('s__large', { chars: 60_000 })).text).toMatch(/^"x{49999}\n\[10002 characters cut/);
    expect(await call('s__large', { chars: 34e6 })).toEqual({
      text: expect.stringMatching(/of over \d+/),
      isError: true,
    });
    expect((await call('s__echo')).isError).toBe(false);
  });
});

describe('a command', () => {
  test("gets its own variables and folder, and none of the service's environment", async () => {
    vi.stubEnv('PROVIDER_KEY', 'ours');
    onTestFinished(() => void vi.unstubAllEnvs());
    const { env, cwd } = await open({
      s: stdio({ cwd: 'testing', env: { ROOT: '/srv/files', API_KEY: SECRET } }),
    }).state();
    expect(env).toMatchObject({ ROOT: '/srv/files', API_KEY: '[redacted]' });
    expect(env).not.toHaveProperty('PROVIDER_KEY');
    expect(cwd).toBe(join(import.meta.dirname, 'testing'));
  });

  test.for([
    ['crash', 'exited with code 3.\nIts stderr:\nbad key [redacted]'],
    ['freeze', 'did not answer within 1 seconds.'],
  ])('that would %s gives an error, keeps its tools, and is started again', async ([tool, reason]) => {
    const settings = stdio({ timeoutSeconds: 1, env: { ANYTHING: SECRET } });
    const { servers, call, state } = open({ s: settings });
    const tools = await servers.tools();
    await call('s__child');
    expect(await call(`s__${tool}`, { text: `bad key ${SECRET}` })).toEqual({
      text: `The MCP server "s" ${reason}`,
      isError: true,
    });
    await expect.poll(() => processesWith(settings.args[1])).toEqual([]);
    expect(await state()).toMatchObject({ calls: 1 });
    expect(await servers.tools()).toBe(tools);
  });

  test('ends on close, and is not started again', async () => {
    const settings = stdio();
    const { servers, call } = open({ s: settings });
    await call('s__child');
    await servers.close();
    expect(await call('s__echo')).toEqual({ text: 'The MCP server "s" is closed.', isError: true });
    await expect.poll(() => processesWith(settings.args[1])).toEqual([]);
  });

  test('ends when the process that runs it is killed', async () => {
    const settings = stdio({ timeoutSeconds: 60 });
    const owner = spawn(process.execPath, ['--input-type=module'], { stdio: ['pipe', 'pipe', 'inherit'] });
    owner.stdin.end(`
      import { McpServers } from ${JSON.stringify(import.meta.resolve('./index.ts'))};
      const tools = await new McpServers({ s: ${JSON.stringify(settings)} }, { baseDir: '.' }).tools();
      console.log(await tools.find(({ name }) => name === 's__child').call({}, new AbortController().signal));`);
    await once(owner.stdout, 'data');
    expect(processesWith(settings.args[1])).not.toEqual([]);
    owner.kill('SIGKILL');
    await expect.poll(() => processesWith(settings.args[1])).toEqual([]);
  });
});

describe('an HTTP server', () => {
  test('that dies fails the call in flight, keeps its tools, and is used again once it is back', async () => {
    const { settings, stop, restart } = await http({ timeoutSeconds: 600 });
    const { servers, call, state } = open({ s: settings });
    const tools = await servers.tools();
    const waiting = call('s__wait');
    await expect.poll(state).toMatchObject({ waiting: 1 });
    stop();
    const unreachable = { text: expect.stringContaining('cannot be reached'), isError: true };
    expect(await waiting).toEqual(unreachable);
    expect(await call('s__echo')).toEqual(unreachable);
    await restart();
    expect(await state()).toMatchObject({ calls: 1 });
    expect(await servers.tools()).toBe(tools);
  });

  test('that has forgotten the session gets the call once in a new one, which close ends', async () => {
    const { settings, sessions } = await http();
    const { servers, state } = open({ s: settings });
    await state();
    sessions.clear();
    expect(await state()).toMatchObject({ calls: 1 });
    await servers.close();
    expect(sessions.size).toBe(0);
  });
});

describe('the 2026-07-28 revision', () => {
  async function currentHttp(legacy = 'reject') {
    const state = newState();
    const handler = createMcpHandler(() => currentServer(state, () => handler.notify.toolsChanged()), { legacy });
    const server = createServer(toNodeHandler(handler));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    return { server, settings: { url: `http://127.0.0.1:${server.address().port}/mcp` } };
  }
  const add = (call, name, properties = {}) =>
    call('s__add', { tools: [{ name, inputSchema: { type: 'object', properties } }] });

  test.for([
    ['a command', () => stdio({ args: [join(import.meta.dirname, 'testing/current-server.ts')] })],
    ['an HTTP server', async () => (await currentHttp()).settings],
    ['an HTTP server that also speaks the older ones', async () => (await currentHttp('stateless')).settings],
  ])('is spoken to %s, with changes and cancellation', async ([, settingsFor]) => {
    const { call, state, find, problems } = open({ s: await settingsFor() });
    expect(await state()).toMatchObject({ revision: '2026-07-28' });

    await add(call, 'new');
    await expect.poll(() => find('s__new')).toBeDefined();

    const controller = new AbortController();
    const waiting = call('s__wait', {}, controller.signal);
    await expect.poll(state).toMatchObject({ waiting: 1 });
    controller.abort();
    await expect(waiting).rejects.toBe(controller.signal.reason);
    await expect.poll(state).toMatchObject({ cancelled: 1 });
    expect(problems).toEqual([]);
  });

  test('repeats an argument in the header that its schema names', async () => {
    const { call, find } = open({ s: (await currentHttp()).settings });
    await add(call, 'query', { region: { type: 'string', 'x-mcp-header': 'Region' } });
    await expect.poll(() => find('s__query')).toBeDefined();
    expect(await call('s__query', { region: 'north' })).toEqual({ text: '"north"', isError: false });
  });

  test('fails a call whose stream breaks, and goes on hearing of changes', async () => {
    const { server, settings } = await currentHttp();
    const { call, state, find } = open({ s: { ...settings, timeoutSeconds: 600 } });
    const waiting = call('s__wait');
    await expect.poll(state).toMatchObject({ waiting: 1 });
    server.closeAllConnections();
    expect(await waiting).toMatchObject({ isError: true });
    await expect.poll(state).toMatchObject({ cancelled: 1 });
    await add(call, 'new');
    await expect.poll(() => find('s__new')).toBeDefined();
  });
});

test('servers that are down are reported once, and do not hide the others', async () => {
  const { settings } = await http();
  const { servers, problems } = open({
    missing: { command: 'no-such-server' },
    noisy: { command: 'yes' },
    refusing: { ...settings, headers: { Authorization: 'Bearer a-wrong-key' } },
    s: settings,
  });
  await servers.tools();
  expect(await servers.tools()).toHaveLength(NAMES.length);
  expect(problems.sort()).toEqual([
    expect.stringMatching(/"missing" could not start: "no-such-server" was not found/),
    expect.stringMatching(/"noisy" printed text that is not JSON-RPC/),
    expect.stringMatching(/"refusing" answered with HTTP status 401.*Bearer \[redacted\] is wrong/),
  ]);
});

test('a server that never answers holds up only the first turns', async () => {
  const { servers } = open({ mute: { command: 'sh', args: ['-c', 'cat >/dev/null'] } });
  vi.useFakeTimers({ toFake: ['setTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const first = servers.tools();
  await vi.advanceTimersByTimeAsync(10_000);
  expect(await first).toEqual([]);
  expect(await servers.tools()).toBe(await first);
});

test('names are made valid and stay apart, and a broken tool is left out', async () => {
  const { servers, call, problems } = open({ s: stdio() });
  const names = ['a.b', 'a/b', 'a_b', 'поиск', `${'long'.repeat(30)}1`, `${'long'.repeat(30)}2`];
  const inputSchema = { properties: { $filter: { type: 'string' } }, required: ['$filter'] };
  const broken = { name: 'broken', inputSchema: { properties: { a: { type: 'text' } } } };
  await call('s__add', { tools: [...names.map((name) => ({ name, inputSchema })), broken] });
  await expect.poll(() => servers.tools()).toHaveLength(NAMES.length + names.length);
  expect(problems).toEqual([expect.stringMatching(/"broken" that is left out: inputSchema\/properties\/a\/type/)]);

  const reached = [];
  for (const { name, parameters } of (await servers.tools()).filter((tool) => tool.parameters.required)) {
    const [parameter] = parameters.required;
    expect(`${name} ${parameter}`).toMatch(/^[\w-]{1,64} [\w-]+$/);
    reached.push(JSON.parse((await call(name, { [parameter]: 'x' })).text));
  }
  expect(reached).toEqual(expect.arrayContaining(names.map((name) => ({ name, args: { $filter: 'x' } }))));
});

test("the protocol's reference server works, and what is not text is named", async () => {
  const program = createRequire(import.meta.url).resolve('@modelcontextprotocol/server-everything/dist/index.js');
  const { call, find } = open({ all: { command: process.execPath, args: [program, 'stdio'] } });
  expect(await find('all__get-sum')).toMatchObject({ readOnly: true, parameters: { required: ['a', 'b'] } });
  expect(await find('all__toggle-simulated-logging')).toMatchObject({ readOnly: false });
  expect(await call('all__get-sum', { a: 2, b: 3 })).toEqual({ text: 'The sum of 2 and 3 is 5.', isError: false });
  expect((await call('all__get-sum', { a: 'two' })).isError).toBe(true);
  expect((await call('all__get-tiny-image')).files).toMatchObject([{ media: { mediaType: 'image/png' } }]);
  expect((await call('all__get-resource-links', { count: 1 })).text).toMatch(/\[link to .*: demo:/);
});

test.for([{ s: {} }, { s: { command: 'a', url: 'http://localhost' } }, { a__b: { command: 'a' } }])(
  'the settings %j are refused',
  (settings) => expect(() => mcpServersSchema.parse(settings)).toThrow(/needs either|single/),
);
