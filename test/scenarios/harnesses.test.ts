// Children that run in an external harness, played by a small agent whose task is its script.
import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { processesWith, testAgent } from '../../services/run-executor/src/acp/testing/index.ts';
import { lead, runOf } from '../support/delegation.ts';
import { spawn, yieldTurn } from '../support/model.ts';
import { sh } from '../support/shell.ts';
import { created, parametersOf, startParent } from '../support/spawning.ts';
import { heard } from '../support/steering.ts';
import { allBut, prepareWorld, startWorld } from '../support/world.ts';

const SECRET = 'a-key-that-the-test-made-up';
const ACP = { runtime: 'acp', agentId: 'coder' };

/** The harness "coder", and "mute" and "missing", which never get as far as a session. */
function configWith({ acp = {}, defaults = {}, entries = {} } = {}) {
  return ({ folder }) => {
    const home = join(folder, 'home');
    mkdirSync(home);
    const coder = { ...testAgent(home), env: { HOME: home, CODER_API_KEY: SECRET } };
    const agents = { coder, mute: testAgent(home, 'mute'), missing: { command: 'no-such-harness' } };
    return {
      acp: { allowedAgents: Object.keys(agents), agents, ...acp },
      agents: { defaults: { sandbox: { mode: 'off' }, ...defaults }, entries },
    };
  };
}

function withHarness(world) {
  const { api, folder } = world;
  const home = join(folder, 'home');
  const start = (task, fields) => api.spawn(task, { ...ACP, ...fields });
  const prompts = () =>
    readdirSync(home)
      .map((name) => readFileSync(join(home, name), 'utf8'))
      .join('');
  return {
    ...world,
    start,
    prompts,
    run: async (task, fields) => api.ended((await start(task, fields)).runId),
    prompted: (text) => expect.poll(prompts).toContain(text),
    noProcessIsLeft: () => expect.poll(() => processesWith(home)).toEqual([]),
  };
}

const startHarness = async (options) => withHarness(await startWorld({ config: configWith(options) }));

test('a harness edits a file, and its result wakes its parent, which alone may resume it', async () => {
  const world = await startHarness({ acp: { permissionMode: 'approve-all' } });
  const { api, workspace, noProcessIsLeft } = world;
  sh(workspace, 'git init -q; echo mine > a.txt');
  const [parent, stranger] = [await startParent(world), await startParent(world)];
  expect(parametersOf(parent.call, 'sessions_spawn').properties).toHaveProperty('resumeSessionId');

  const [receipt] = await parent.calls(spawn('say Looking.\nwrite a.txt привет\nsay Written.', ACP), yieldTurn());

  expect(receipt).toMatchObject({ status: 'accepted', childSessionKey: expect.stringMatching(/^agent:coder:acp:/) });
  const [{ resumeSessionId, ...result }] = parent.call.results;
  expect(result).toMatchObject({ runId: receipt.runId, status: 'done', result: 'Written.', stats: { tokens: 110 } });
  expect(readFileSync(join(workspace, 'a.txt'), 'utf8')).toBe('привет');
  expect(sh(workspace, 'git show $(git for-each-ref --format="%(refname)" refs/brood/checkpoints):a.txt')).toBe('mine');
  expect(JSON.stringify(await api.history(receipt.childSessionKey))).toContain('edit: Write a.txt');

  const resume = { task: 'recall', ...ACP, resumeSessionId };
  const notFound = { code: 'acp_session_not_found' };
  expect(await stranger.spawn(resume)).toMatchObject(notFound);
  expect((await api.request('POST', '/v1/spawns', resume)).body).toMatchObject(notFound);
  expect(await parent.spawn({ ...resume, agentId: 'mute' })).toMatchObject(notFound);
  await parent.calls(spawn('recall', resume), yieldTurn());
  expect(parent.call.results[1]).toMatchObject({ resumeSessionId, result: expect.stringContaining('write a.txt') });
  await noProcessIsLeft();
});

test('by default a harness may only read, and has no variable of Brood’s but its own', async () => {
  const { run, workspace } = await startHarness();
  const [reading, writing, report] = await Promise.all(
    ['ask read', 'write a.txt no', 'report'].map((task) => run(task)),
  );

  expect(reading.result).toBe('allow_once');
  expect(writing.result).toMatch(/Permission was refused.*edit: Write a.txt/);
  expect(existsSync(join(workspace, 'a.txt'))).toBe(false);
  const { env, cwd, chosen } = JSON.parse(report.result);
  expect({ cwd, chosen }).toEqual({ cwd: workspace, chosen: {} });
  expect(env.CODER_API_KEY).toBe('[redacted]');
  expect(Object.keys(env).filter((name) => /^(BROOD|VITEST)/.test(name))).toEqual([]);
});

test('progress reaches a parent that asked for it, once and without credentials', async () => {
  const world = await startHarness({ acp: { streamIntervalSeconds: 0.05 } });
  const { api, model, prompted } = world;
  const [loud, quiet] = [`say Using ${SECRET}\nwait`, 'say Quietly\nwait'];
  await lead(world, spawn(loud, { ...ACP, streamTo: 'parent' }), spawn(quiet, ACP), yieldTurn());
  model.on(
    (call) => !heard(call).includes('[redacted]'),
    (call) => call.reply(yieldTurn()),
  );

  const woken = await model.next('Lead');
  expect(heard(woken)).toMatch(/Progress of a sub-agent.*\[redacted\]/s);
  await prompted('Quietly');
  for (const task of [loud, quiet]) await api.cancel((await runOf(api, task)).runId);
  woken.reply(yieldTurn());

  const last = await model.next(({ results }) => results.filter(({ status }) => status === 'cancelled').length === 2);
  const progress = [...heard(last).matchAll(/"progress":"(.*?)"/g)].map(([, text]) => text);
  expect(progress.join(' ')).toBe('Using [redacted]');
});

test('what a harness cannot honour is refused, and creates nothing', async () => {
  const world = await startHarness({ entries: { boxed: { sandbox: { mode: 'all' } } } });
  const [parent, boxed] = [await startParent(world), await startParent(world, { agentId: 'boxed' })];
  const before = await created(world);
  const refused = (fields, by = parent) => by.spawn({ task: 'say Hello', ...ACP, ...fields });

  for (const fields of [
    { context: 'fork' },
    { worktree: true },
    { worktreeName: 'a' },
    { worktreeBaseRef: 'main' },
    { collect: true },
    { visible: true },
    { lightContext: true },
    { completionTarget: 'parent' },
    { sandbox: 'require' },
    { outputSchema: { type: 'object' } },
    { tools: { deny: ['exec'] } },
  ]) {
    const error = expect.stringContaining(Object.keys(fields)[0]);
    expect(await refused(fields)).toMatchObject({ code: 'incompatible_parameters', error });
  }
  expect(await refused({ budget: { tokens: 5000 } })).toMatchObject({ code: 'acp_budget' });
  const forbidden = (why) => ({ status: 'forbidden', code: 'acp_not_allowed', error: expect.stringContaining(why) });
  expect(await refused({ agentId: 'claude' })).toMatchObject(forbidden('choose from: coder'));
  expect(await refused({}, boxed)).toMatchObject(forbidden('sandboxed'));
  expect(parametersOf(boxed.call, 'sessions_spawn').properties).not.toHaveProperty('runtime');
  const guest = await world.as('guest');
  expect((await guest.request('POST', '/v1/spawns', { task: 'say Hello', ...ACP })).body).toMatchObject(
    forbidden('operator.write'),
  );
  expect(await created(world)).toEqual(before);
});

describe('model and thinking', () => {
  const runtime = { type: 'acp', acp: { agent: 'coder' } };
  const subagents = { model: 'local/large' };
  const thinks = (thinking) => ({ 'local/large': { params: { thinking } } });
  async function chosenBy(entries) {
    const base = configWith({ defaults: { models: thinks('high') }, entries });
    const models = ['scripted', 'large'].map((id) => ({ id }));
    const config = (places) => ({ ...base(places), models: { providers: { local: { models } } } });
    const { run } = withHarness(await startWorld({ config }));
    const chosen = async (fields) => JSON.parse((await run('report', { runtime: undefined, ...fields })).result).chosen;
    return { run, chosen };
  }

  test('come from the spawn, else the agent, and are sent only if offered', async () => {
    const { run, chosen } = await chosenBy({
      shared: { runtime, subagents },
      own: { runtime, subagents, models: thinks('low') },
      fixed: { runtime, subagents, models: thinks('low'), thinkingDefault: 'off' },
    });
    const spawns = [{ model: 'large', thinking: 'low' }, ...['shared', 'own', 'fixed'].map((agentId) => ({ agentId }))];
    expect(await Promise.all(spawns.map(chosen))).toEqual(
      ['low', 'high', 'low', 'none'].map((level) => ({ model: 'large', thought_level: level })),
    );
    expect((await run('report', { model: 'acme/huge' })).result).toMatch(/"chosen":\{\}.*"acme\/huge" was skipped/s);
  });

  test('fall back to the shared level when the agent only gives the model an alias', async () => {
    const { chosen } = await chosenBy({ named: { runtime, subagents, models: { 'local/large': { alias: 'big' } } } });
    expect(await chosen({ agentId: 'named' })).toEqual({ model: 'large', thought_level: 'high' });
  });
});

test('a steer is the next prompt of the same run, and a later message a new run in the same session', async () => {
  const { api, start, prompted, prompts, workspace } = await startHarness();
  const { runId, childSessionKey } = await start('until go\nsay First');
  await prompted('say First');

  expect(await api.send(childSessionKey, 'say Second')).toMatchObject({ runId, targetDisposition: 'steered' });
  mkdirSync(join(workspace, 'go'));

  const { result, resumeSessionId } = await api.ended(runId);
  expect(result).toBe('Second');
  expect(prompts().match(/say \w+/g)).toEqual(['say First', 'say Second']);
  const later = await api.ended((await api.send(childSessionKey, 'recall')).runId);
  expect(later).toMatchObject({ resumeSessionId, result: expect.stringMatching(/First.*Second/) });
});

test('an interruption cancels the prompt, which is not sent again', async () => {
  const { api, start, prompted, prompts, noProcessIsLeft } = await startHarness();
  const { runId, childSessionKey } = await start('say First\nwait');
  await prompted('wait');

  await api.send(childSessionKey, 'say Second', { queueMode: 'interrupt' });

  await prompted('say Second');
  expect(prompts().match(/say \w+/g)).toEqual(['say First', 'say Second']);
  expect(await api.ended(runId)).toMatchObject({ status: 'done', result: 'Second' });
  await noProcessIsLeft();
});

test('a cancel and a timeout end the harness, and leave the id that resumes it', async () => {
  const { api, start, run, prompted, noProcessIsLeft } = await startHarness();
  const { runId } = await start('wait');
  await prompted('wait');
  const { resumeSessionId } = await api.cancel(runId).then(() => api.ended(runId));
  await prompted('(cancelled)');
  expect((await run('recall', { resumeSessionId })).result).toContain('(cancelled)');

  expect(await run('hang', { runTimeoutSeconds: 1 })).toMatchObject({ status: 'timeout' });
  await noProcessIsLeft();
});

test.for(['SIGKILL', 'SIGTERM'])('%s to its executor fails the run with the id that resumes it', async (signal) => {
  const prepared = await prepareWorld({ config: configWith() });
  const others = allBut('run-executor');
  const [executor, { api }] = await Promise.all([prepared.launch('run-executor'), prepared.inProcess(others)]);
  const { start, run, prompted, prompts, noProcessIsLeft } = withHarness({ ...prepared, api });
  const { runId, childSessionKey } = await start('say Begun\nwait');
  await prompted('Begun');
  await api.send(childSessionKey, 'say Steered');

  await executor.kill(signal);
  await noProcessIsLeft();
  await prepared.inProcess(['run-executor']);

  const { status, code, error, resumeSessionId } = await api.ended(runId);
  expect({ status, code }).toEqual({ status: 'failed', code: 'harness_interrupted' });
  expect(error).toContain(`resumeSessionId "${resumeSessionId}"`);
  expect((await run('recall', { resumeSessionId })).result).toContain('Begun');
  expect(prompts().match(/Begun/g)).toHaveLength(1);
});

test('a harness that is missing, crashes, prints garbage or gives up fails its run with the reason', async () => {
  const { run, noProcessIsLeft } = await startHarness();
  const runs = await Promise.all([
    run('say Hello', { agentId: 'missing' }),
    run(`say So far ${SECRET}\ncrash Out of luck with ${SECRET}`),
    run('garbage 100000\nwait'),
    run('say Half\nstop max_tokens'),
  ]);

  const failed = (code, error, more) => ({ status: 'failed', code, error: expect.stringMatching(error), ...more });
  expect(runs).toMatchObject([
    failed('harness_failed', /no-such-harness/),
    failed('harness_failed', /Out of luck with \[redacted\].*resumeSessionId/s, { partialResult: 'So far [redacted]' }),
    failed('harness_failed', /JSON/),
    failed('harness_stopped', /max_tokens/, { partialResult: 'Half' }),
  ]);
  await noProcessIsLeft();
});

test.for([
  ['at its start', { startupTimeoutSeconds: 0.2 }, 'mute', /did not start/],
  ['in its task', { idleTimeoutSeconds: 0.2 }, 'coder', /was silent/],
])('a harness that hangs %s fails its run', async ([, acp, agentId, reason]) => {
  const { run, noProcessIsLeft } = await startHarness({ acp });
  expect(await run('hang', { agentId })).toMatchObject({ status: 'failed', error: expect.stringMatching(reason) });
  await noProcessIsLeft();
});
