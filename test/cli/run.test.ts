import { readdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { apiAt } from '../support/api.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { sh } from '../support/shell.ts';
import { ADMIN_TOKEN, prepareWorld, startWorld } from '../support/world.ts';
import { cliIn, failure } from './processes.ts';

const files = { 'a.txt': 'alpha', 'docs/b.txt': 'beta', '.env': 'KEY=hush', 'secrets.txt': 'hush', 'blob.dat': '\0' };

test('run starts a temporary Brood, prints only the answer on stdout, and leaves only its checkpoint', async () => {
  const world = await prepareWorld({ files });
  const { brood, configFile, tmp } = await cliIn(world);
  world.model.on('Survey', (call) =>
    call.step === 0 ? call.reply(spawn('Read it'), yieldTurn()) : call.reply(`It says ${call.results[0].result}`),
  );
  world.model.on('Read it', (call) =>
    call.step === 0
      ? call.reply(tool('read', { path: 'a.txt' }), tool('write', { path: 'new.txt', content: '' }))
      : call.reply(call.toolResults[0]),
  );
  sh(world.workspace, 'git init -q');

  const { code, stdout, stderr } = await brood(['run', '-', '--config', configFile], { input: 'Survey' });

  expect({ code, stdout }).toEqual({ code: 0, stdout: 'It says alpha\n' });
  expect(stderr).toMatch(/done +Read it/);
  expect(stderr).toContain('2 runs: 2 done');
  expect((await readdir(tmp)).filter((name) => name.startsWith('brood'))).toEqual([]);
  expect((await brood(['undo'])).stdout).toMatch(/^Restored .*\n +delete +new.txt\n$/);
});

test('run lets no control sequence through, and fails when its run does', async () => {
  const world = await startWorld();
  const { brood } = await cliIn(world);
  const styled = '\x1b]0;title\x07\x1b[2Jplain\x9b31m\r\b';
  world.model.on('Decorate', (call) =>
    call.step === 0 ? call.reply(spawn('Fail', { label: styled }), yieldTurn()) : call.reply(styled),
  );
  world.model.on('Fail', (call) => call.fail(400, `no such thing ${styled}`));

  const decorated = await brood(['run', 'Decorate']);
  expect(decorated).toMatchObject({ code: 0, stdout: 'plain\n' });
  expect(decorated.stderr).not.toMatch(/[^\P{Cc}\n]/u);

  const failed = await brood(['run', 'Fail']);
  expect(failed).toMatchObject({ code: 1, stdout: '' });
  expect(failed.stderr.trim().split('\n').at(-1)).toMatch(/^brood: run \w+ ended as failed: .*no such thing/);
});

test('Ctrl-C cancels the whole tree', async () => {
  const world = await startWorld();
  const running = (await cliIn(world)).brood(['run', 'Delegate']);
  (await world.model.next('Delegate')).reply(spawn('Think'), yieldTurn());
  const child = await world.model.next('Think');

  running.child.kill('SIGINT');

  expect(await running).toMatchObject({ code: 130, stdout: '', stderr: expect.stringContaining('2 cancelled') });
  await child.aborted;
});

test('run says what to do when there is no model', async () => {
  const { brood } = await cliIn(await prepareWorld());
  expect(await brood(['run', 'Hello'])).toMatchObject(failure('No model is configured'));
});

test("demo answers from what its children read, and ignores the user's configuration and Redis", async () => {
  const world = await prepareWorld({ files: { ...files, 'brood.json5': 'broken' } });
  const env = {
    REDIS_URL: world.redisUrl,
    REDIS_URL_FILE: 'absent',
    BROOD_CONFIG: 'absent',
    BROOD_WORKSPACE: 'absent',
  };
  const { brood } = await cliIn(world, env);

  const { code, stdout, stderr } = await brood(['demo']);

  expect(code, stderr).toBe(0);
  expect(stdout).toContain('scripted');
  expect(stdout).toContain('- a.txt: 1 line, starting “alpha”');
  expect(stdout).toContain('- docs/: 1 entry: b.txt');
  expect(stdout).toContain('- blob.dat: could not be read');
  expect(stdout + stderr).not.toContain('hush');
  expect(await world.redis.dbsize()).toBe(0);
  expect((await readdir(world.folder)).sort()).toEqual(['brood.json5', 'tmp', 'workspace']);
});

test('demo fans out in an empty folder too', async () => {
  const { json } = await cliIn(await prepareWorld());
  expect(await json(['demo'])).toMatchObject({ status: 'done', result: expect.stringContaining('an empty folder') });
});

async function touring(world, args = []) {
  const { brood } = await cliIn(world, { REDIS_URL: world.redisUrl, BROOD_TOKEN: ADMIN_TOKEN });
  const up = brood(['up', '--tour', '--port', '0', ...args]);
  await up.prints('Brood stays up');
  return { up, brood, api: apiAt(/http:\S+/.exec(up.output.stdout)[0], ADMIN_TOKEN) };
}

test('without a model the tour is the demo, whose tree stays readable and whose model takes no other work', async () => {
  const { up, brood, api } = await touring(await prepareWorld({ files }));
  expect(up.output.stdout).toContain('starting “alpha”');
  expect(up.output.stdout).not.toContain(ADMIN_TOKEN);

  expect((await brood(['show', 'last'])).stdout).toMatch(/✓ a.txt +done/);
  const [{ sessionKey }] = (await api.ok('GET', '/v1/sessions?kind=root')).sessions;
  expect(await brood(['send', sessionKey, 'More'])).toMatchObject(failure('there is no agent'));
  expect(await brood(['run', 'Work'])).toMatchObject(failure('No model is configured'));
  expect(await brood(['run', 'Work', '-m', 'brood-demo/scripted'])).toMatchObject(failure('no provider offers'));

  up.child.kill('SIGINT');
  expect(await up).toMatchObject({ code: 0 });
});

test('with a model the tour uses it, with tools that only read, and Brood stays up if it fails', async () => {
  const world = await prepareWorld({ files });
  const config = join(world.folder, 'tour.json5');
  await writeFile(config, JSON.stringify(world.settings));
  world.model.on('tour', (call) =>
    call.step === 0 ? call.reply(spawn('Look'), yieldTurn()) : call.fail(400, 'no such model'),
  );
  world.model.on('Look', (call) => call.reply('Seen'));

  const { up, api } = await touring(world, ['--config', config]);

  expect(world.model.calls('tour')[0].toolNames.sort()).toEqual(['ls', 'read', 'sessions_spawn', 'sessions_yield']);
  expect(world.model.calls('Look')[0].toolNames).not.toContain('sessions_spawn');
  expect(up.output.stderr).toMatch(/The tour failed: .*no such model/);
  expect((await api.ok('GET', '/v1/runs')).runs).toHaveLength(2);
});

test('with a key that is rejected, the tour and run say so and stop, and doctor names the runs that wait', async () => {
  const world = await prepareWorld();
  const { brood, configFile } = await cliIn(world, { REDIS_URL: world.redisUrl, BROOD_TOKEN: ADMIN_TOKEN });
  world.model.on(/./, (call) => call.fail(401, 'Incorrect API key provided.'));
  const reason = 'local/scripted: the provider rejects the key: Incorrect API key provided.';
  const stopped = { code: 1, stderr: expect.stringContaining(`brood: ${reason} Set a valid key`) };

  expect(await brood(['up', '--tour', '--port', '0', '--config', configFile])).toMatchObject(stopped);

  const { api } = await world.launch();
  expect(await brood(['run', 'Work'])).toMatchObject(stopped);
  const { runId } = await api.spawn('Work');
  await api.reaches(runId, { waitingFor: 'provider' });
  expect((await api.ok('GET', '/v1/runs?status=cancelled')).runs).toHaveLength(2);
  const { code, stdout } = await brood(['doctor', '--config', configFile]);
  expect({ code, stdout }).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/✗ local\/scripted .*rejects the key/),
  });
});

test('Ctrl-C during the tour cancels it, so that the next start does not take it up', async () => {
  const world = await prepareWorld();
  const { brood, configFile } = await cliIn(world, { REDIS_URL: world.redisUrl });
  const up = brood(['up', '--tour', '--port', '0', '--config', configFile]);
  await world.model.next('tour');

  up.child.kill('SIGINT');

  expect(await up).toMatchObject({ code: 0, stderr: expect.stringContaining('1 run: 1 cancelled') });
});
