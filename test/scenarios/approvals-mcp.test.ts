// Requests of an MCP client's children, with the SDK's own clients of both eras.
import * as current from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport as OlderStdio } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport as OlderHttp } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { expect, onTestFinished, test } from 'vitest';
import { apiAt } from '../support/api.ts';
import { allow, pending, statusOf } from '../support/approvals.ts';
import { tool } from '../support/model.ts';
import { BROOD_BIN, prepareWorld, startWorld } from '../support/world.ts';

const config = { tools: { ask: ['write'] } };
const write = (path) => tool('write', { path, content: 'text' });

const http = ({ api }, more) => [
  new URL('/mcp', api.url),
  { requestInit: { headers: { authorization: `Bearer ${api.token}` } }, ...more },
];
const stdio = ({ api, folder, dataDir }) => ({
  command: process.execPath,
  args: [BROOD_BIN, 'mcp', '--no-project'],
  env: { HOME: folder, BROOD_DATA_DIR: dataDir, BROOD_URL: api.url, BROOD_TOKEN: api.token },
});

async function connect(client, transport) {
  onTestFinished(() => client.close());
  await client.connect(transport);
  return async (name, args) => JSON.parse((await client.callTool({ name, arguments: args })).content[0].text);
}

function older(transport, onForm = undefined) {
  const client = new Client({ name: 'test', version: '1' }, { capabilities: onForm && { elicitation: {} } });
  if (onForm) client.setRequestHandler(ElicitRequestSchema, onForm);
  return connect(client, transport);
}

function latest(transport, onForm) {
  const options = { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode: { pin: '2026-07-28' } } };
  const client = new current.Client({ name: 'test', version: '1' }, options);
  client.setRequestHandler('elicitation/create', onForm);
  return connect(client, transport);
}

const CLIENTS = {
  '2025 over HTTP': (world, onForm) => older(new OlderHttp(...http(world)), onForm),
  '2025 over stdio': (world, onForm) => older(new OlderStdio(stdio(world)), onForm),
  '2026 over HTTP': (world, onForm) => latest(new current.StreamableHTTPClientTransport(...http(world)), onForm),
  '2026 over stdio': (world, onForm) => latest(new StdioClientTransport(stdio(world)), onForm),
};

test.for(Object.keys(CLIENTS))('the person at a client of %s decides and answers while it waits', async (kind) => {
  const world = await startWorld({ config });
  const accept = (content) => ({ action: 'accept', content });
  const answers = [
    { action: 'cancel' },
    accept({ decision: 'Allow once' }),
    accept({ decision: 'Deny, with a message', message: 'Not there' }),
    { action: 'decline' },
    accept({ choice: 'Blue' }),
  ];
  const forms = [];
  const call = await CLIENTS[kind](world, ({ params }) => answers[forms.push(params) - 1]);
  const steps = [
    [write('a.txt'), write('b.txt'), write('c.txt')],
    [tool('ask_user', { question: 'Which colour?', choices: ['Red', 'Blue'] })],
  ];
  world.model.on('Work', (request) => request.reply(...(steps[request.step] ?? ['Worked'])));
  const { runId } = await call('sessions_spawn', { task: 'Work' });

  const closed = await call('subagents', { action: 'wait', runIds: [runId] });
  expect(closed).toMatchObject({ reason: 'attention', waitingForPerson: { requests: { length: 3 } } });
  expect(forms).toHaveLength(1);
  expect(forms[0].message).toMatch(/wants to call write:\n\npath: a.txt\ncontent: text\n\ntools.ask names write/);

  const ended = await call('agents_wait', { ids: [runId] });
  expect(ended).toEqual({ completed: [expect.objectContaining({ result: 'Worked' })], pending: [], errors: [] });
  expect(await pending(world.api, 4, `?runId=${runId}&status=all`)).toMatchObject([
    { status: 'allowed', decidedBy: 'admin' },
    { status: 'denied', message: 'Not there' },
    { status: 'denied' },
    { status: 'answered', answer: 'Blue' },
  ]);
});

test('an answer counts at any gateway, and a form is taken down once it is decided elsewhere', async () => {
  const world = await prepareWorld({ config });
  const [{ api }, other] = [await world.inProcess(), await world.inProcess(['gateway'])];
  const split = (url, init) => fetch(String(init.body).includes('"result"') ? `${other.api.url}/mcp` : url, init);
  const takenDown = Promise.withResolvers();
  const call = await older(new OlderHttp(...http({ api }, { fetch: split })), async ({ params }, { signal }) => {
    if (params.message.includes('a.txt')) return { action: 'accept', content: { decision: 'Allow once' } };
    signal.addEventListener('abort', takenDown.resolve);
    await allow(api, (await pending(api))[0]);
    await takenDown.promise;
    return { action: 'cancel' };
  });
  world.model.on('Work', (request) => request.reply(request.step < 2 ? write(`${'ab'[request.step]}.txt`) : 'Worked'));

  const { runId } = await call('sessions_spawn', { task: 'Work' });

  expect((await call('agents_wait', { ids: [runId] })).completed).toMatchObject([{ result: 'Worked' }]);
  await takenDown.promise;
});

test('without elicitation a wait says what is waiting, and neither a tool call nor a stranger decides', async () => {
  const world = await startWorld({ config });
  const { api, model } = world;
  const call = await older(new OlderHttp(...http(world)));
  const { runId } = await call('sessions_spawn', { task: 'Work' });
  const request = await model.next('Work');
  expect(request.toolNames).not.toContain('ask_user');
  const waiting = call('agents_wait', { ids: [runId], timeoutSeconds: 3000 });
  request.reply(write('a.txt'));

  const { waitingForPerson } = await waiting;
  const [asked] = await pending(api);
  expect(waitingForPerson).toEqual({
    note: expect.stringContaining('brood approvals'),
    requests: [{ id: asked.id, runId, request: expect.stringContaining('path: a.txt') }],
  });

  const result = { action: 'accept', content: { decision: 'Allow once' } };
  const wait = { action: 'wait', runIds: [runId], timeoutSeconds: 0 };
  expect(await call('subagents', wait)).toMatchObject({ reason: 'attention', waitingForPerson });
  await call('subagents', { ...wait, inputResponses: { [asked.id]: result } });
  const { token } = await api.ok('POST', '/v1/tokens', { name: 'ann', scopes: ['operator.write'] });
  const [url, { requestInit }] = http({ api: apiAt(api.url, token) });
  const headers = { ...requestInit.headers, 'content-type': 'application/json' };
  const body = JSON.stringify({ jsonrpc: '2.0', id: asked.id, result });
  expect((await fetch(url, { method: 'POST', headers, body })).status).toBe(202);
  expect(await statusOf(api, asked)).toBe('pending');
});
