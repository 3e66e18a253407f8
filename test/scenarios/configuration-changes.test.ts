// Processes whose configurations differ, as in a rolling restart, and reloads.
import { writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cliIn } from '../cli/processes.ts';
import { runOf } from '../support/delegation.ts';
import { startHost } from '../support/hosts.ts';
import { spawn, tool } from '../support/model.ts';
import { listening } from '../support/outside.ts';
import { allDone } from '../support/provider-trouble.ts';
import { ADMIN_TOKEN, allBut, prepareWorld } from '../support/world.ts';

const REVIEWER = { agents: { entries: { reviewer: { instructions: 'You review.' } } } };
const fleetOf = (api) => api.ok('GET', '/v1/fleet');

test('an older process passes on whatever names something new, and runs the rest', async () => {
  const hooked = [];
  const hook = createServer((request, response) => response.end(void hooked.push(request.headers['webhook-id'])));
  const world = await prepareWorld();
  const { model } = world;
  const newer = {
    ...REVIEWER,
    models: { providers: { fresh: { api: 'openai-completions', baseUrl: model.url, models: [{ id: 'fresh' }] } } },
    queueTools: { lookup: { description: 'Looks up.', queue: 'orders' } },
    projects: { app: { path: world.workspace } },
    webhooks: { hook: { url: `http://${await listening(hook)}`, secret: `whsec_${btoa('s'.repeat(32))}` } },
  };
  model.on('', (call) =>
    call.reply(
      JSON.stringify([call.system.includes('You review.'), call.body.model, call.toolNames.includes('lookup')]),
    ),
  );
  const [old] = await Promise.all([world.inProcess(), world.inProcess(['spawn-admission'], newer)]);
  const { api } = old;

  const cases = [
    [{ agentId: 'reviewer' }, 'agent "reviewer"', [true, 'scripted']],
    [{ model: 'fresh/fresh' }, 'model "fresh/fresh"', [false, 'fresh']],
    [{ tools: { allow: ['lookup'] } }, 'tool "lookup"', [false, 'scripted', true]],
  ];
  const waiting = await Promise.all(cases.map(([fields]) => api.spawn('New', fields)));
  const message = await api.send('agent:reviewer:main', 'Hello');
  const delivered = await api.spawn('Hooked', { deliverTo: { webhook: 'hook' } });
  const cancelled = await api.spawn('Unwanted', { agentId: 'reviewer' });
  await allDone(api, [
    delivered,
    await api.spawn('Plain'),
    await api.spawn('In a project', { projectId: 'app', visible: true }),
  ]);
  for (const [index, { runId }] of waiting.entries()) {
    const reason = `a run-executor that has the ${cases[index][1]} in its configuration`;
    await api.reaches(runId, { status: 'waiting', waitingFor: 'configuration', wait: { reason } });
  }
  await api.reaches(cancelled.runId, { status: 'waiting' });
  await api.cancel(cancelled.runId);
  const blocked = [
    { service: 'completion-announcer', count: 1 },
    ...[2, 1, 1].map((count) => ({ service: 'run-executor', count })),
  ];
  const counted = async () =>
    (await fleetOf(api)).blocked.sort((a, b) => a.service.localeCompare(b.service) || b.count - a.count);
  await expect.poll(counted).toMatchObject(blocked);
  expect(await api.run(delivered.runId)).not.toHaveProperty('deliveryError');

  // Heartbeats go by, and nothing takes what waits.
  const monitor = await world.redis.monitor();
  const passes = [];
  monitor.on('monitor', (_, args) => args.some((arg) => /"(pass|take)"/.test(arg)) && passes.push(args));
  for (let beat = 0; beat < 3; beat++) await old.store.fleet.tick();
  await api.run(message.runId);
  monitor.disconnect();
  expect(passes).toEqual([]);

  await world.inProcess(['run-executor', 'completion-announcer'], newer);
  for (const [index, { runId }] of waiting.entries()) {
    const [, , expected] = cases[index];
    expect(JSON.parse((await api.ended(runId)).result).slice(0, expected.length)).toEqual(expected);
  }
  await allDone(api, [message]);
  await api.reaches(delivered.runId, { deliveryStatus: 'delivered' });
  expect(hooked).toHaveLength(1);
  expect(model.calls('Unwanted')).toEqual([]);
});

test('a queue job is put off until a replica knows its agent, and work for an agent that has gone fails', async () => {
  const world = await prepareWorld();
  const [{ api }, newer] = await Promise.all([world.inProcess(), world.inProcess(['gateway'], REVIEWER)]);
  const [producer, results] = [await world.producer(), world.consumer('results')];
  const deliverTo = { queue: 'results' };
  const job = await producer.queue.add('spawn', { task: 'Review', agentId: 'reviewer', deliverTo });
  await expect.poll(() => job.getState()).toBe('delayed');
  expect((await producer.queue.getJob(job.id)).progress.waiting).toContain(
    'a spawn-admission that has the agent "reviewer"',
  );

  const admission = await world.inProcess(['spawn-admission'], REVIEWER);
  // Whichever replica takes a job, the refusal reaches its producer.
  for (const jobId of ['bad-1', 'bad-2'])
    await producer.queue.add('spawn', { agentId: 'reviewer', deliverTo }, { jobId });
  for (const idempotencyKey of ['bad-1', 'bad-2']) await results.until({ type: 'refused', idempotencyKey });
  const { runId } = await runOf(api, 'Review', { waitingFor: 'configuration' });

  await Promise.all([newer.stop(), admission.stop()]);
  await world.inProcess(['gateway']);
  expect(await api.ended(runId)).toMatchObject({
    code: 'unknown_agent',
    error: 'The agent "reviewer" is no longer configured.',
  });
  expect((await api.request('POST', '/v1/spawns', { task: 'Review', agentId: 'reviewer' })).body.code).toBe(
    'unknown_agent',
  );
});

test('a reload brings agents and keys to every process, and a bad file changes nothing', async () => {
  const world = await prepareWorld();
  const { model } = world;
  const keyFile = join(world.workspace, 'key');
  await writeFile(keyFile, 'sk-revoked-0123456789\n');
  const models = {
    ...world.settings.models,
    providers: { local: { ...world.settings.models.providers.local, apiKeyFile: keyFile } },
  };
  const shared = {
    workspace: world.workspace,
    dataDir: world.dataDir,
    config: { models },
    env: { BROOD_TOKEN: ADMIN_TOKEN },
  };
  const front = await startHost(world, 'front', { ...shared, services: allBut('run-executor') });
  const back = await startHost(world, 'back', { ...shared, services: ['run-executor'] });
  const { api } = front;
  const { brood } = await cliIn({ ...world, api });
  const configs = async () =>
    Object.fromEntries((await fleetOf(api)).members.map(({ name, config }) => [name, config]));

  // One run is in mid-turn, with a command that ties it to its executor.
  const tied = await api.start('Tied');
  (await model.next('Tied')).reply(tool('exec', { command: 'sleep 600', background: true }));
  const inFlight = await model.next('Tied');
  model.on(
    ({ headers }) => headers.authorization.includes('revoked'),
    (call) => call.fail(401, 'Incorrect API key'),
  );
  const parked = await api.spawn('Parked');
  await api.reaches(parked.runId, { waitingFor: 'provider', wait: { cause: 'key' } });
  const before = await configs();

  await writeFile(keyFile, '\uFEFFsk-replaced-0123456789\r\n');
  const { members } = await api.ok('POST', '/v1/fleet/reload');
  expect(members).toMatchObject([
    { outcome: 'reloaded', version: expect.stringMatching(/^\d+\./) },
    { outcome: 'reloaded' },
  ]);
  expect((await fleetOf(api)).providers.filter(({ cause }) => cause === 'key')).toEqual([]);
  (await model.next('Parked')).reply(tool('read', { path: 'key' }));
  const afterRead = await model.next('Parked');
  expect(afterRead.headers.authorization).toBe('Bearer sk-replaced-0123456789');
  expect(JSON.stringify(afterRead.body)).not.toContain('sk-replaced');
  inFlight.reply(tool('ls'));
  expect((await model.next('Tied')).headers.authorization).toBe('Bearer sk-replaced-0123456789');
  await api.cancel(tied.runId);
  // Nothing that the fleet shows depends on the key.
  expect((await configs()).back.id).toBe(before.back.id);

  const entries = {
    ...REVIEWER.agents.entries,
    main: { instructions: 'You lead.', subagents: { allowAgents: ['reviewer'] } },
  };
  await front.configure({ models, agents: { entries }, executor: { slots: 7 } });
  await back.configure({ models, agents: { entires: {} } });
  const refused = await brood(['reload']);
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining('1 of 2 did not reload') });
  expect(refused.stdout).toMatch(/front on .* restart it for the changes under executor/);
  expect(refused.stdout).toMatch(
    new RegExp(`back on .* keeps configuration ${before.back.id}: .*brood.json5: .*entires`),
  );
  const findings = JSON.parse((await brood(['doctor', '--json'])).stdout).filter(({ check }) => check === 'processes');
  expect(findings.map(({ status }) => status)).toEqual(['warn', 'warn', 'fail', 'warn']);

  await back.configure({ models, agents: { entries } });
  await api.ok('POST', '/v1/fleet/reload');
  expect((await configs()).back).toEqual({
    id: expect.any(String),
    loadedAt: expect.any(Number),
    names: expect.objectContaining({ agent: ['main', 'reviewer'] }),
  });
  // The turn that was under way goes on under the new configuration.
  afterRead.reply(spawn('Review', { agentId: 'reviewer' }));
  expect((await model.next('Review')).system).toContain('You review.');
  expect((await model.next('Parked')).system).toContain('You lead.');
});

test('SIGHUP reloads one process', async () => {
  const world = await prepareWorld();
  const { child, port, api } = await world.launch('gateway');
  const { agents } = world.settings;
  await writeFile(
    join(world.folder, `brood-${port}.json5`),
    JSON.stringify({ ...world.settings, agents: { ...agents, ...REVIEWER.agents } }),
  );

  child.kill('SIGHUP');

  await expect.poll(async () => (await api.ok('GET', '/v1/me')).agents).toEqual(['main', 'reviewer']);
});
