import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { tool } from '../support/model.ts';
import { freePort, startDurableRedis } from '../support/redis.ts';
import { streamTo } from '../support/streaming.ts';
import { allBut, prepareWorld, startWorld } from '../support/world.ts';
import { cliIn, failure } from './processes.ts';

test('a task is spawned, listed, steered, followed and shown, by the start of its id', async () => {
  const world = await startWorld({ files: { 'a.txt': 'alpha' } });
  const { brood, json } = await cliIn(world);
  const runId = (await brood(['spawn', 'Study it', '--label', 'study', '--deny', 'exec,write'])).stdout.trim();
  const prefix = runId.slice(0, 6);
  const first = await world.model.next('Study');

  expect((await brood(['ls', '--status', 'running'])).stdout).toMatch(
    new RegExp(`^${runId}\trunning\tmain\t.*\tstudy\n$`),
  );
  expect((await brood(['tools', prefix])).stdout).toContain('exec\tmissing\tspawn: its spawn left it out');
  expect(await json(['send', prefix, 'Be brief'])).toMatchObject({ runId, targetDisposition: 'steered' });
  const { messageId } = await json(['send', prefix, 'Be rude']);
  expect((await brood(['pending', prefix])).stdout).toContain(`Be brief\n${messageId}\tsteer\tadmin\tBe rude\n`);
  expect((await brood(['withdraw', prefix, messageId.slice(0, 6)])).stdout).toContain('Withdrew');

  const following = brood(['logs', prefix, '--follow', '--json']);
  await following.prints('Study it');
  first.reply(tool('read', { path: 'a.txt' }));
  (await world.model.next('Study')).reply('All alpha');
  const followed = (await following).stdout.trim().split('\n');
  expect(followed.map((line) => JSON.parse(line))).toEqual(await json(['logs', prefix]));
  expect(followed).toHaveLength(5);

  expect((await brood(['logs', 'last', '-n', '3'])).stdout).toMatch(/^\S+ ← read\n {2}alpha\n/);
  expect((await brood(['show', prefix])).stdout).toMatch(/^study {2}done\n.*\nAll alpha\n$/s);
  expect((await brood(['cancel', prefix])).stdout).toContain('had already ended as done');
});

test('the log of a cancelled task has its unfinished reply and the mark', async () => {
  const world = await startWorld();
  const { brood } = await cliIn(world);
  const { runId } = await world.api.spawn('Tell a story');
  await streamTo(world.brood, runId, await world.model.next(), 'Once upon a');
  await world.api.cancel(runId);

  expect((await brood(['logs', runId])).stdout).toMatch(
    /local\/scripted \(cut short\)\n {2}Once upon a\n\S+ stop\n {2}This request was cancelled/,
  );
});

test('a server sizes its heap in the process that was started, unless its operator has', async () => {
  const world = await prepareWorld();
  const commandOf = async (env) =>
    readFile(`/proc/${(await world.launch('completion-announcer', { env })).child.pid}/cmdline`, 'utf8');

  expect(await commandOf({})).toContain('--max-semi-space-size=32');
  expect(await commandOf({ NODE_OPTIONS: '--max-semi-space-size=8' })).not.toContain('semi-space');
});

test("tools explains an agent's tools without leaving a session behind", async () => {
  const world = await startWorld({ config: { agents: { entries: { reviewer: { tools: { deny: ['write'] } } } } } });
  const { removed } = await (await cliIn(world)).json(['tools', '--agent', 'reviewer']);

  expect(removed).toContainEqual({ tool: 'write', layer: 'agent' });
  expect((await world.api.ok('GET', '/v1/sessions')).sessions).toEqual([]);
});

test('cancel stops nothing if one of its runs is unknown', async () => {
  const world = await startWorld();
  const { brood, json } = await cliIn(world);
  const { runId } = await world.api.spawn('Think');
  await world.model.next('Think');

  expect(await brood(['cancel', runId, 'zzzz'])).toMatchObject(failure('no recent run'));
  expect(await json(['show', runId])).toMatchObject({ status: 'running' });
  expect(await json(['cancel', runId])).toMatchObject({ status: 'cancelled' });
});

test('a batch spawns nothing while a line is bad, and each line once however often it is run', async () => {
  const world = await startWorld();
  const { brood, json } = await cliIn(world);
  world.model.on('Say', (call) => call.reply(call.task.slice(4)));
  const save = (...lines) => writeFile(join(world.workspace, 'tasks.jsonl'), `\uFEFF${lines.join('\r\n')}\r\n`);
  const [one, two] = ['{"task":"Say один"}', '{"task":"Say two","label":null}'];
  const batch = ['spawn', '--from', 'tasks.jsonl'];

  await save(one, '', '{"task":"Say two","lable":"x"}');
  expect(await brood(batch)).toMatchObject(failure('line 3: unknown key "lable" (did you mean "label"?)'));
  await save('[', one, ']');
  expect(await brood(batch)).toMatchObject(failure('it is a JSON array'));
  expect(await json(['ls'])).toEqual([]);

  await save(one, '', one);
  const first = await json(batch);
  await save('# More', two, one, one);
  const second = await json([...batch, '--wait']);

  expect(second.map(({ line, result }) => [line, result])).toEqual([
    [2, 'two'],
    [3, 'один'],
    [4, 'один'],
  ]);
  expect(second.slice(1).map(({ runId }) => runId)).toEqual(first.map(({ runId }) => runId));
  expect(world.model.calls()).toHaveLength(3);

  await save(one, '{"task":"Say no","agentId":"nobody"}');
  expect(await brood(batch)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('1 of 2 failed; line 2: agentId'),
  });
});

test('a token works until it is revoked', async () => {
  const { brood, json } = await cliIn(await startWorld());
  const env = { BROOD_TOKEN: (await brood(['token', 'create', 'ci', '--scope', 'operator.read'])).stdout };

  expect(await brood(['ls'], { env })).toMatchObject({ code: 0 });
  expect(await brood(['spawn', 'Work'], { env })).toMatchObject(failure('operator.sessions.write'));
  await json(['token', 'revoke', 'ci']);
  expect((await brood(['token', 'ls'])).stdout).toMatch(/^ci\trevoked\t/);
  expect(await brood(['ls'], { env })).toMatchObject(failure('refused the token'));
});

test('doctor names what is wrong, and how to fix it', async () => {
  const redis = await startDurableRedis();
  const world = await prepareWorld({ redisUrl: redis.url });
  const { api } = await world.inProcess(['gateway', 'spawn-admission', 'completion-announcer', 'worktree-provisioner']);
  const { brood, configFile } = await cliIn({ ...world, api }, { REDIS_URL: redis.url });
  await world.redis.config('SET', 'appendonly', 'no');
  await world.model.stop();

  const { code, stdout } = await brood(['doctor', '--json', '--config', configFile]);

  expect(code).toBe(1);
  expect(JSON.parse(stdout).filter(({ status }) => status === 'fail')).toMatchObject([
    { check: 'provider local', fix: expect.stringContaining('models.providers.local.baseUrl') },
    { check: 'redis', fix: expect.stringContaining('appendonly yes') },
    { check: 'services', fix: expect.stringContaining('brood service run-executor') },
  ]);
  await redis.stop();
});

test('doctor has the running executors check their own configuration, wherever it is typed', async () => {
  const world = await prepareWorld();
  const [{ api }] = await Promise.all([world.inProcess(allBut('run-executor')), world.launch('run-executor')]);
  const { brood } = await cliIn({ ...world, api }, { BROOD_CONFIG: 'not-the-running-one.json5' });
  await world.model.stop();

  const findings = JSON.parse((await brood(['doctor', '--json'])).stdout);

  expect(findings).toContainEqual({ check: 'workspace', status: 'ok', detail: world.workspace });
  expect(findings.find(({ check }) => check === 'configuration').detail).toMatch(/brood-\d+\.json5$/);
  expect(findings.filter(({ status }) => status === 'fail')).toMatchObject([{ check: 'provider local' }]);
});

test('init writes a configuration that loads, and never overwrites one', async () => {
  const { brood, json } = await cliIn(await prepareWorld());
  const { file } = await json(['init']);

  const findings = JSON.parse((await brood(['doctor', '--json'])).stdout);
  expect(findings).toContainEqual({ check: 'configuration', status: 'ok', detail: file });
  expect(findings).toContainEqual(expect.objectContaining({ check: 'redis', status: 'ok' }));
  expect(await brood(['init'])).toMatchObject(failure('already exists'));
});

test('mistakes get one clear line', async () => {
  const { brood } = await cliIn(await prepareWorld());
  const url = `http://127.0.0.1:${await freePort()}`;

  expect(await brood(['ls'])).toMatchObject(failure('no Brood is running'));
  expect(await brood(['ls', '--url', url])).toMatchObject(failure('set BROOD_TOKEN'));
  expect(await brood(['ls', '--url', url], { env: { BROOD_TOKEN: 'x' } })).toMatchObject(failure('ECONNREFUSED'));
  expect(await brood(['spawn'])).toMatchObject(failure('either a task'));
  expect(await brood(['spawn', '--from', 'absent.jsonl'])).toMatchObject(failure('absent.jsonl: no such file'));
});

test('a client command loads no service, store or queue', async () => {
  const world = await startWorld();
  const hook = `import { registerHooks } from 'node:module';
    registerHooks({ load: (url, context, next) => (console.error(url), next(url, context)) });`;
  const env = { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(hook).replaceAll("'", '%27')}` };

  const { code, stderr } = await (await cliIn(world)).brood(['ls'], { env });

  expect(code).toBe(0);
  expect(stderr).toContain('packages/client/src/brood.ts');
  expect(stderr).not.toMatch(
    /\/services\/|packages\/(store|shared\/src\/(?!backoff|printable))|node_modules\/(bullmq|ioredis|zod)/,
  );
});
