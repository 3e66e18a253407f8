import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { allow, decide, pending } from '../support/approvals.ts';
import { tool, yieldTurn } from '../support/model.ts';
import { BROOD_BIN, startWorld } from '../support/world.ts';
import { cliIn, failure } from './processes.ts';

test('a person lists, allows, denies and answers from the command line', async () => {
  const world = await startWorld();
  const { api, model } = world;
  const { brood, json } = await cliIn(world);
  const { runId } = await json(['spawn', 'task', '--ask', 'exec', '--attended']);
  const commands = ['echo one', 'echo \x1b[2Ktwo'].map((command) => tool('exec', { command }));
  (await model.next('task')).reply(...commands, tool('ask_user', { question: 'Which?', choices: ['Red'] }));
  await pending(api, 3);
  const id = (number) => `${runId.slice(0, 8)}.${number}`;

  const { stdout } = await brood(['approvals']);
  for (const text of [`brood approve ${id(1)}`, '$ echo \\u{1b}[2Ktwo', '- Red']) expect(stdout).toContain(text);
  expect((await brood(['show', runId])).stdout).toContain('$ echo one');
  expect(await json(['approve', id(1), '--tree'])).toMatchObject({ status: 'allowed', scope: 'tree' });
  expect(await brood(['deny', id(1)])).toMatchObject(failure('already been allowed by admin'));
  expect(await brood(['approve', 'nonsense'])).toMatchObject(failure("not an approval's id"));
  await json(['deny', id(2), 'No']);
  await json(['answer', id(3), 'Blue']);
  const next = await model.next('task');
  expect(next.toolResults).toMatchObject([expect.stringContaining('one'), { message: 'No' }, { answer: 'Blue' }]);

  next.reply(yieldTurn({ waitFor: 'message', acknowledgment: 'Shall I go on?' }));
  await api.reaches(runId, { waitingFor: 'message' });
  expect((await brood(['show', runId])).stdout).toContain('Shall I go on?');
  expect((await brood(['approvals', runId])).stdout).toContain('Denied by admin');
});

test("an unsandboxed agent's `brood approve` decides nothing", async () => {
  const config = { tools: { ask: ['write'] }, agents: { defaults: { sandbox: { mode: 'off' } } } };
  const { api, model } = await startWorld({ config });
  await api.spawn('writer');
  (await model.next('writer')).reply(tool('write', { path: 'a', content: 'a' }));
  const [{ id }] = await pending(api);
  await api.spawn('helper');
  const command = `BROOD_URL=${api.url} BROOD_TOKEN=${api.token} ${process.execPath} ${BROOD_BIN} approve ${id}`;
  (await model.next('helper')).reply(tool('exec', { command }));
  expect((await model.next('helper')).toolResults[0]).toContain('only a person may decide');
  await pending(api);
});

test('an MCP tool waits also behind call_tool, and a host also behind a redirect', async () => {
  const requests = [];
  const site = createServer(({ url }, response) => {
    requests.push(url);
    response.writeHead(url === '/away' ? 302 : 200, { location: guarded }).end('A page');
  });
  await once(site.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void site.close());
  const { port } = site.address();
  const guarded = `http://localhost:${port}/guarded`;
  const server = join(import.meta.dirname, '../../services/run-executor/src/mcp/testing/server.ts');
  const config = ({ folder }) => ({
    mcpServers: { s: { command: process.execPath, args: [server, folder] } },
    tools: { ask: ['group:plugins', { tool: 'web_fetch', host: 'localhost' }] },
    agents: { defaults: { sandbox: { network: { allow: [`127.0.0.1:${port}`] } } } },
  });
  const { api, model } = await startWorld({ config });
  await api.spawn('task');
  const first = await model.next('task');
  const name = first.toolNames.find((one) => one.startsWith('s__'));
  const fetches = [`http://127.0.0.1:${port}/away`, guarded].map((url) => tool('web_fetch', { url }));
  first.reply(tool('call_tool', { name, arguments: '{"text":"hi"}' }), ...fetches);

  const [added, fetch] = await pending(api, 2);
  expect([added, fetch]).toMatchObject([{ tool: name, args: { text: 'hi' } }, { args: { url: guarded } }]);
  await decide(api, added, { decision: 'deny' });
  await allow(api, fetch);
  expect((await model.next('task')).toolResults).toMatchObject([
    { code: 'approval_denied' },
    expect.stringContaining('needs approval'),
    expect.stringContaining('A page'),
  ]);
  expect(requests.sort()).toEqual(['/away', '/guarded']);
});
