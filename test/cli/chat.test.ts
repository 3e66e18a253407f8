import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { findGateway } from '../../packages/cli/src/gateway-record.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { sh } from '../support/shell.ts';
import { openTerminal } from '../support/terminal.ts';
import { ADMIN_TOKEN, BROOD_BIN, prepareWorld, startWorld } from '../support/world.ts';
import { cliIn, failure } from './processes.ts';

const config = { tools: { ask: [{ tool: 'exec', command: 'touch' }] } };

async function terminalIn(world, args, { env = {}, ...size } = {}) {
  const address = world.api && { BROOD_URL: world.api.url, BROOD_TOKEN: ADMIN_TOKEN };
  const terminal = await openTerminal([process.execPath, BROOD_BIN, ...args], {
    cwd: world.workspace,
    env: { HOME: world.folder, BROOD_DATA_DIR: world.dataDir, ...address, ...env },
    ...size,
  });
  onTestFinished(terminal.close);
  return terminal;
}

const pending = async ({ api }) => (await api.ok('GET', '/v1/approvals')).approvals;
const count = (text, part) => text.split(part).length - 1;

test('a parallel job goes from request to merge in 50 columns, and no typed message approves a call', async () => {
  const world = await startWorld({ config, files: { 'README.md': 'shop\n' } });
  const { model, workspace } = world;
  sh(workspace, 'git init -q -b main && git add . && git -c user.name=A -c user.email=a@example.com commit -qm first');
  const chat = await terminalIn(world, ['chat', 'Build the shop'], { columns: 50, rows: 30 });

  const root = await model.next('Build');
  root.stream('Three **parts**, 並行');
  await chat.shows('Three parts, 並行');
  const names = ['cart', 'tax', 'docs'];
  root.reply(...names.map((label) => spawn(`Write ${label}`, { label, worktree: true })), yieldTurn());
  const [cart, tax, docs] = await Promise.all(names.map((name) => model.next(`Write ${name}`)));

  cart.reply(tool('exec', { command: 'touch cart.js # \x1b]0;hidden\x07' }));
  await chat.shows(/cart wants to run:\n.*\$ touch cart.js # \\u\{1b\}\]0;hidden\\u\{7\}/);
  await chat.press('C-o');
  await chat.shows('Allow once');
  await chat.enter('y');
  (await model.next(({ said }) => said.at(-1) === 'y')).reply('Noted\x1b]0;hidden\x07\x1b[2J.');
  await chat.shows('Noted.');
  expect(await pending(world)).toHaveLength(1);
  expect(await chat.title()).not.toBe('hidden');

  await chat.press('C-o', 'Enter');
  (await model.next('Write cart')).reply('Made');

  tax.reply(tool('exec', { command: 'touch wrong.js' }));
  await chat.shows('tax wants to run');
  await chat.press('C-o', 'Down', 'Down', 'Enter');
  await chat.enter('Name it tax.js');
  const denied = await model.next('Write tax');
  expect(denied.toolResults[0].message).toBe('Name it tax.js');

  docs.reply(tool('ask_user', { question: 'Which spelling?', choices: ['British', 'American'] }));
  await chat.shows('2. American');
  await chat.press('C-o', 'Down', 'Enter');
  const answered = await model.next('Write docs');
  expect(answered.toolResults[0].answer).toBe('American');
  answered.reply('Nothing to do');

  denied.reply(tool('exec', { command: 'touch tax.js' }));
  await chat.shows('┃ $ touch tax.js');
  await world.api.ok('POST', `/v1/approvals/${(await pending(world))[0].id}`, { decision: 'allow' });
  expect(await chat.shows('Allowed by admin (tax)')).not.toContain('┃');
  (await model.next('Write tax')).reply('Made');
  (await model.next(({ results }) => results.length === 3)).reply('All done');
  await chat.shows(/cart brood\/\w+ 1 file.*\ntax brood\/\w+ 1 file.*\n\/diff/);

  await chat.enter('/diff tax');
  expect(await chat.shows('diff --git a/tax.js')).not.toContain('a/cart.js');
  await chat.enter('/merge');
  await chat.shows('/undo takes this back');
  expect(sh(workspace, 'git ls-files').trim().split('\n')).toEqual(['README.md', 'cart.js', 'tax.js']);
  await chat.enter('/undo');
  await chat.shows('Nothing has changed yet');
  await chat.press('Enter');
  await chat.shows('To take this back');
  expect(sh(workspace, 'git ls-files').trim()).toBe('README.md');
  await chat.enter('/cost');
  await chat.shows('1.1k tokens in all');
});

test('chat starts a Brood that outlasts it, and --continue comes back mid-reply, to steer and stop', async () => {
  const world = await prepareWorld();
  const { brood, configFile } = await cliIn(world);
  const env = { BROOD_CONFIG: configFile, REDIS_URL: world.redisUrl, BROOD_PORT: '0', NO_COLOR: '1' };
  expect(await brood(['chat'])).toMatchObject(failure('needs a terminal'));

  const first = await terminalIn(world, ['chat'], { env });
  await first.shows('/help');
  await first.paste('Explain:\n\tall: 日本語');
  await first.press('C-j');
  await first.enter('please');
  const call = await world.model.next('Explain');
  call.stream('It begins');
  await first.shows('It begins');
  await first.press('C-d');
  const [, pid] = /kill (\d+)/.exec(await first.shows('[exit 0]'));
  onTestFinished(async () => {
    process.kill(Number(pid));
    await expect.poll(() => findGateway(world.dataDir)).toBeUndefined();
  });
  expect(call.task).toBe('Explain:\n\tall: 日本語\nplease');

  const second = await terminalIn(world, ['chat', '--continue'], { env });
  await second.shows('It begins');
  await second.enter('Be brief');
  await second.shows('Not read yet: Be brief');
  await second.resize(24, 12);
  call.reply(' and `ends`.');
  const steered = await world.model.next(({ said }) => said.at(-1) === 'Be brief');
  steered.reply(spawn('Wait', { label: 'slow' }), yieldTurn());
  (await world.model.next('Wait')).reply(tool('exec', { command: 'sleep 100' }));
  await second.resize(100, 30);
  await second.shows(/slow +running.*\$ sleep 100/);

  await second.press('Escape');
  const shown = await second.shows('2 runs: 2 cancelled');
  expect(count(shown, 'It begins')).toBe(1);
  expect(shown).toContain('It begins and `ends`.');
  expect(await second.text('-e')).not.toMatch(/\[(3[0-8]|9[0-7])[m;]/);
  await second.press('Up', 'Up');
  await second.shows(/─\nExplain:/);
});

test('chat finds a gateway that comes back on another port, and shows each message once', async () => {
  const world = await prepareWorld({ config });
  const before = await world.launch();
  const chat = await terminalIn(world, ['chat', 'Begin'], { env: { BROOD_TOKEN: ADMIN_TOKEN } });
  (await world.model.next('Begin')).reply('First step', tool('exec', { command: 'touch made' }));
  await chat.shows('wants to run');

  await before.kill();
  await chat.shows('Brood does not answer');
  await chat.press('C-o', 'Enter');
  await world.launch();

  (await world.model.next('Begin')).reply('Second step');
  const shown = await chat.shows(/Second step[^┃]*\/help/);
  expect([count(shown, '> Begin'), count(shown, 'First step'), count(shown, 'Second step')]).toEqual([1, 1, 1]);
  expect(await readFile(join(world.workspace, 'made'), 'utf8')).toBe('');
});

test('on a terminal, run streams its answer once though the call is made again, and asks', async () => {
  const world = await startWorld({ config });
  const run = await terminalIn(world, ['run', 'Begin']);
  const first = await world.model.next('Begin');
  await run.enter('1');
  first.reply(tool('exec', { command: 'touch made' }));
  await run.shows('Choose 1 to 3:');
  expect(await pending(world)).toHaveLength(1);
  await run.enter('3');
  await run.enter('Not that');

  const cut = await world.model.next('Begin');
  expect(cut.toolResults[0].message).toBe('Not that');
  cut.stream('The answer is wrong');
  await run.shows('The answer is wrong');
  cut.cut();
  (await world.model.next('Begin')).reply('The answer is 42');

  const shown = await run.shows('[exit 0]');
  expect(shown.match(/The answer is \w+/g)).toEqual(['The answer is 42']);
});

test('without a terminal, run says how to decide, also for a temporary Brood, and prints only the answer', async () => {
  const world = await prepareWorld({ config });
  const { brood, configFile } = await cliIn(world);
  const running = brood(['run', 'Begin', '--config', configFile]);
  const first = await world.model.next('Begin');
  expect(first.toolNames).not.toContain('ask_user');
  first.reply('Let me see', tool('exec', { command: 'touch made' }));
  await running.prints('To deny it');

  const [, words] = /To allow it: brood (.*)/.exec(running.output.stderr);
  expect(await brood(words.split(' '))).toMatchObject({ code: 0 });
  (await world.model.next('Begin')).reply('Made');

  expect(await running).toMatchObject({ code: 0, stdout: 'Made\n', stderr: expect.stringContaining('$ touch made') });
});

test('a guest is told that only an operator can allow a call, which stays on her screen until one does', async () => {
  const world = await startWorld({ config });
  const { token } = await world.as('ann');
  const chat = await terminalIn(world, ['chat', '--workspace', 'Make it'], { env: { BROOD_TOKEN: token } });
  (await world.model.next()).reply(tool('exec', { command: 'touch a' }));
  await chat.shows('$ touch a');
  await chat.press('C-o');
  await chat.shows(/Only\W+an\W+operator/);
  await chat.press('Enter');
  await chat.shows(/A guest may deny this call.*Ctrl-O to decide/s);
  await world.api.ok('POST', `/v1/approvals/${(await pending(world))[0].id}`, { decision: 'allow' });
  await chat.shows('Allowed by admin');
});
