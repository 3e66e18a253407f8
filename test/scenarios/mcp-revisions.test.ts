// The older revisions are in mcp-server.test.ts, with a client of their own time.
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { expect, onTestFinished, test } from 'vitest';
import { BROOD_BIN, startWorld } from '../support/world.ts';

const WAYS = {
  HTTP: ({ api }) =>
    new StreamableHTTPClientTransport(new URL('/mcp', api.url), {
      requestInit: { headers: { authorization: `Bearer ${api.token}` } },
    }),
  stdio: ({ api, folder, dataDir }) =>
    new StdioClientTransport({
      command: process.execPath,
      args: [BROOD_BIN, 'mcp', '--no-project'],
      env: { HOME: folder, BROOD_DATA_DIR: dataDir, BROOD_URL: api.url, BROOD_TOKEN: api.token },
    }),
};

async function connect(transport, pin) {
  const client = new Client({ name: 'test', version: '1' }, { versionNegotiation: { mode: { pin } } });
  onTestFinished(() => client.close());
  await client.connect(transport);
  return client;
}

test.for(Object.keys(WAYS))('a client of 2026-07-28 alone spawns, waits and cancels over %s', async (way) => {
  const world = await startWorld();
  const client = await connect(WAYS[way](world), '2026-07-28');
  const errors = [];
  client.onerror = (error) => errors.push(error);
  const call = async (name, args, options = {}) =>
    JSON.parse((await client.callTool({ name, arguments: args }, options)).content[0].text);
  expect(client.getInstructions()).toContain('sessions_spawn');
  expect((await client.listTools()).tools).toHaveLength(6);
  await expect(call('поиск', {})).rejects.toThrow('There is no tool "поиск"');

  const { runId } = await call('sessions_spawn', { task: 'Work' });
  const wait = { action: 'wait', runIds: [runId] };
  const cancel = new AbortController();
  await expect(call('subagents', wait, { signal: cancel.signal, onprogress: () => cancel.abort() })).rejects.toThrow();
  (await world.model.next('Work')).reply('Worked');

  expect((await call('subagents', wait)).tasks).toMatchObject([{ result: 'Worked' }]);
  expect(errors).toEqual([]);
});

test('a client of a later revision is told which ones Brood speaks, through `brood mcp` too', async () => {
  const connecting = connect(WAYS.stdio(await startWorld()), '2099-01-01');
  await expect(connecting).rejects.toMatchObject({ data: { supported: ['2026-07-28'] } });
});
