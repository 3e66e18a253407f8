import { join } from 'node:path';
import { expect, test } from 'vitest';
import { tool } from '../support/model.ts';
import { startParent } from '../support/spawning.ts';
import { startWorld } from '../support/world.ts';

const SERVER = join(import.meta.dirname, '../../services/run-executor/src/mcp/testing/server.ts');

test('140 tools of an MCP server are found by search, and every tool that policy allows can be called', async () => {
  const mcpServers = { s: { command: process.execPath, args: [SERVER] } };
  const world = await startWorld({ config: { mcpServers, tools: { deny: ['s__t139'] } } });
  const tools = Array.from({ length: 140 }, (_, n) => ({
    name: `t${n}`,
    description: n === 138 ? 'Books a flight' : 'Does a thing',
    inputSchema: { type: 'object', properties: { n: { type: 'number' } } },
  }));
  await (await startParent(world)).calls(tool('s__add', { tools }));
  let parent = await startParent(world);
  while (!parent.call.toolNames.includes('find_tools')) parent = await startParent(world);
  const offered = parent.call.toolNames;

  const [byWords, denied] = await parent.calls(...['flight', 's__t139'].map((query) => tool('find_tools', { query })));
  const results = await parent.calls(
    ...tools.map(({ name }, n) => tool('call_tool', { name: `s__${name}`, arguments: JSON.stringify({ n }) })),
    tool('call_tool', {}),
  );

  expect(offered.filter((name) => name.startsWith('s__'))).toEqual([]);
  expect(offered).toEqual(expect.arrayContaining(['read', 'sessions_spawn']));
  expect(byWords.tools).toMatchObject([{ name: 's__t138', parameters: tools[138].inputSchema }]);
  expect(JSON.stringify(denied)).not.toContain('t139');
  expect(results).toMatchObject([
    ...tools.slice(0, -1).map(({ name }, n) => ({ name, args: { n } })),
    { code: 'tool_not_allowed' },
    { code: 'invalid_arguments' },
  ]);
});

test("a fallback's limit applies to its own requests alone", async () => {
  const models = [{ id: 'scripted' }, { id: 'other', maxTools: 6 }];
  const agents = { defaults: { model: { primary: 'local/scripted', fallbacks: ['local/other'] } } };
  const { api, model } = await startWorld({ config: { models: { providers: { local: { models } } }, agents } });
  model.on(
    ({ body }) => body.model === 'scripted',
    (call) => call.fail(500),
  );

  await api.start('Work');

  const fallback = await model.next();
  expect(model.calls()[0].toolNames.length).toBeGreaterThan(6);
  expect(fallback.toolNames.slice(4)).toEqual(['find_tools', 'call_tool']);
  fallback.reply(tool('call_tool', { name: 'agents_list', arguments: {} }));
  expect((await model.next()).toolResults).toMatchObject([{ requester: 'main' }]);
});
