import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { processesWith } from '../../services/run-executor/src/acp/testing/index.ts';
import { lead } from '../support/delegation.ts';
import { tool } from '../support/model.ts';
import { startParent } from '../support/spawning.ts';
import { step } from '../support/steering.ts';
import { allBut, prepareWorld, startWorld } from '../support/world.ts';
import { checkpointed, repositoryAt, sh } from './projects-support.ts';

const EXECUTOR = join(import.meta.dirname, '../../services/run-executor');
const EVERYTHING = createRequire(`${EXECUTOR}/`).resolve('@modelcontextprotocol/server-everything/dist/index.js');

const withTestServer =
  (settings = {}) =>
  ({ folder }) => ({
    mcpServers: {
      s: { command: process.execPath, args: [join(EXECUTOR, 'src/mcp/testing/server.ts'), folder], ...settings },
    },
  });

test('a child uses a tool of a third party’s server, as far as policy lets it', async () => {
  const config = {
    mcpServers: { all: { command: process.execPath, args: [EVERYTHING, 'stdio'] } },
    tools: { subagents: { tools: { deny: ['all__get-env'] } } },
    agents: { entries: { chatty: { tools: { profile: 'messaging' } } } },
  };
  const world = await startWorld({ config });
  const added = ({ call }) => call.toolNames.filter((name) => name.startsWith('all__'));
  const sum = tool('all__get-sum', { a: 2, b: 3 });
  const parent = await startParent(world);
  expect(added(parent)).toContain('all__get-env');

  const child = await parent.child();
  expect(added(child)).toEqual(added(parent).filter((name) => name !== 'all__get-env'));
  expect((await step(world.model, child.call, sum, tool('all__get-env'))).toolResults).toMatchObject([
    'The sum of 2 and 3 is 5.',
    { code: 'tool_not_allowed' },
  ]);

  const narrowed = await parent.child({ tools: { deny: ['group:plugins'] } });
  expect(added(narrowed)).toEqual([]);
  expect((await step(world.model, narrowed.call, sum)).toolResults).toMatchObject([{ code: 'tool_not_allowed' }]);
  expect(added(await startParent(world, { agentId: 'chatty' }))).toEqual([]);
});

test('a server that dies or hangs is a tool error, is reconnected, and ends with Brood', async () => {
  const world = await startWorld({ config: withTestServer({ timeoutSeconds: 2 }) });
  const { calls } = await startParent(world);
  const echo = () => calls(tool('s__echo', { word: 'привет' }));

  expect(await calls(tool('s__crash', { text: 'Out of luck' }))).toEqual([expect.stringMatching(/"s".*Out of luck/s)]);
  expect(await echo()).toEqual([{ word: 'привет' }]);
  expect(await calls(tool('s__freeze'))).toEqual([expect.stringMatching(/"s".* 2 seconds/)]);
  expect(await echo()).toEqual([{ word: 'привет' }]);

  await world.brood.stop();
  await expect.poll(() => processesWith(world.folder)).toEqual([]);
});

test("a person's checkout is saved before a call that may change it", async () => {
  const world = await startWorld({ config: withTestServer() });
  sh(repositoryAt(world.workspace), 'echo mine > a.txt');
  const { calls } = await startParent(world);
  expect(checkpointed(world.workspace, 'a.txt')).toEqual([]);
  await calls(tool('s__echo'));
  expect(checkpointed(world.workspace, 'a.txt')).toEqual(['mine']);
});

test('a server that cannot start leaves a run its other tools', async () => {
  const world = await startWorld({ config: { mcpServers: { s: { command: 'no-such-server' } } } });
  const { calls } = await startParent(world);
  expect(await calls(tool('s__echo'), tool('ls'))).toMatchObject([{ code: 'unknown_tool' }, expect.any(String)]);
});

test('of the calls in flight when an executor is killed, only a read-only one is made again', async () => {
  const world = await prepareWorld({ config: withTestServer() });
  const others = allBut('run-executor');
  const [executor, { api }] = await Promise.all([world.launch('run-executor'), world.inProcess(others)]);
  const [writes, reads] = ['writes', 'reads'].map((name) => join(world.workspace, name));
  await lead({ ...world, api }, tool('s__stall', { file: writes }), tool('s__stallReading', { file: reads }));
  await expect.poll(() => existsSync(writes) && existsSync(reads)).toBe(true);

  await executor.kill();
  await expect.poll(() => processesWith(world.folder)).toEqual([]);
  await world.inProcess(['run-executor']);

  expect((await world.model.next('Lead')).toolResults).toEqual([
    expect.stringContaining('outcome is unknown'),
    'again',
  ]);
  expect([writes, reads].map((file) => readFileSync(file, 'utf8'))).toEqual(['called\n', 'called\ncalled\n']);
});

test('a guest has only the tools that it was granted, and each call names it', async () => {
  const world = await startWorld({ config: withTestServer() });
  await (await world.as('acme', { tools: ['s__state'] })).spawn('Ask');
  const call = await world.model.next('Ask');

  expect(call.toolNames.filter((name) => name.startsWith('s__'))).toEqual(['s__state']);
  const { toolResults } = await step(world.model, call, tool('s__state'), tool('s__echo'));
  expect(toolResults).toMatchObject([{ meta: { principal: 'acme' } }, { code: 'tool_not_allowed' }]);
});
