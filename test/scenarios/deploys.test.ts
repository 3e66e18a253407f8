// What becomes of commands when their executor stops or dies, and what the model is told of it.
import { existsSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { resolveConfig } from '@brood/shared';
import { expect, test } from 'vitest';
import { STOP_MARGIN_MS } from '../../packages/cli/src/start-brood.ts';
import { lead } from '../support/delegation.ts';
import { tool } from '../support/model.ts';
import { hangingCommand } from '../support/outside.ts';
import { allBut, prepareWorld } from '../support/world.ts';

async function worldWith(startExecutor, options) {
  const world = await prepareWorld(options);
  const [executor, { api }] = await Promise.all([startExecutor(world), world.inProcess(allBut('run-executor'))]);
  return { ...world, api, executor };
}
const inProcess = (world) => world.inProcess(['run-executor']);
const sessionIdIn = (result) => /sessionId (\w+)/.exec(result)[1];
const lostCommandsIn = ({ said }) =>
  said
    .filter((text) => text.includes('no longer running'))
    .map((text) => text.split('\n').flatMap((line) => (line.startsWith('{') ? JSON.parse(line) : [])));

test('a turn with a background command goes on during the drain, and is passed on once that is collected', async () => {
  const world = await worldWith(inProcess, { config: { executor: { drainSeconds: 25 } } });
  const { api, model, workspace, executor } = world;
  const command = 'until [ -e go ]; do sleep 0.02; done; echo built';
  const { runId } = await lead(world, tool('exec', { command, background: true }));
  const started = await model.next('Lead');
  const sessionId = sessionIdIn(started.toolResults[0]);

  const stopped = executor.stop();
  started.reply(tool('process', { action: 'poll', sessionId, waitSeconds: 0 }));
  // It also waits out a failed call, which would otherwise pass the turn on.
  (await Promise.race([model.next('Lead'), stopped])).fail(500);
  const polled = await Promise.race([model.next('Lead'), stopped]);
  expect(polled.toolResults.at(-1)).toBe('[running]');
  await writeFile(join(workspace, 'go'), '');
  polled.reply(tool('process', { action: 'poll', sessionId, waitSeconds: 60 }));
  await stopped;

  expect(await api.run(runId)).toMatchObject({ status: 'queued' });
  await inProcess(world);
  const next = await model.next('Lead');
  expect(next.toolResults.at(-1)).toBe('built\n[exit code 0]');
  expect(lostCommandsIn(next)).toEqual([]);
  next.reply('Done');
});

test('commands that outlast the drain are reported once, with what they had printed', async () => {
  const world = await worldWith(inProcess);
  const { model, workspace } = world;
  const [server, build] = ['server', 'build'].map((name) => `echo ${name} is up; echo > ${name}; sleep 600`);
  await lead(world, tool('exec', { command: server, background: true }), tool('exec', { command: build }));
  for (const name of ['server', 'build']) await expect.poll(() => existsSync(join(workspace, name))).toBe(true);

  await world.executor.stop();
  await inProcess(world);

  const next = await model.next('Lead');
  const killed = [
    { command: server, status: 'killed', output: 'server is up\n', sessionId: sessionIdIn(next.toolResults[0]) },
    { command: build, status: 'killed', output: 'build is up\n' },
  ];
  expect(
    lostCommandsIn(next)
      .flat()
      .sort((a, b) => b.command.localeCompare(a.command)),
  ).toMatchObject(killed);
  next.reply(tool('ls', {}));
  expect(lostCommandsIn(await model.next('Lead'))).toHaveLength(1);
});

test('after a crash the model learns which background commands are gone', async () => {
  const world = await worldWith(({ launch }) => launch('run-executor'));
  const { model, workspace } = world;
  const { command, started } = hangingCommand(workspace);
  await lead(world, ...[command, 'true'].map((command) => tool('exec', { command, background: true })));
  const [{ died }, first] = await Promise.all([started(), model.next('Lead')]);
  const [hanging, finished] = first.toolResults.map(sessionIdIn);
  first.reply(tool('process', { action: 'poll', sessionId: finished }));
  await model.next('Lead');

  await Promise.all([world.executor.kill(), died]);
  await inProcess(world);

  expect(lostCommandsIn(await model.next('Lead'))).toEqual([[{ sessionId: hanging, command }]]);
});

test('compose waits for as long as a service may take to stop', async () => {
  const compose = await readFile(join(import.meta.dirname, '../../docker-compose.yml'), 'utf8');
  const { drainSeconds } = resolveConfig({}, { env: {}, baseDir: '/' }).executor;

  const [, graceSeconds] = /stop_grace_period: \$\{BROOD_STOP_GRACE:-(\d+)s\}/.exec(compose);

  expect(graceSeconds * 1000).toBeGreaterThan(drainSeconds * 1000 + STOP_MARGIN_MS);
});
