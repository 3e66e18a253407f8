import { Ajv2020 } from 'ajv/dist/2020.js';
import { expect, test } from 'vitest';
import { flakyWebhook } from '../../../test/support/flaky-webhook.ts';
import { spawn, yieldTurn } from '../../../test/support/model.ts';
import { startWorld } from '../../../test/support/world.ts';

/** The tasks of every page of a list of runs. */
async function tasks(api, filters) {
  const found = [];
  for (let cursor = ''; cursor !== undefined; ) {
    const page = await api.ok(
      'GET',
      `/v1/runs?${new URLSearchParams({ ...filters, limit: 1, ...(cursor && { cursor }) })}`,
    );
    found.push(...page.runs.map(({ task }) => task));
    cursor = page.nextCursor;
  }
  return found;
}

/** A root run that waits: one of its children has failed, and the other is running. */
async function waitingTree(api, model) {
  const root = await api.start('Lead', { budget: { tokens: 1_000_000 } });
  (await model.next('Lead')).reply(spawn('Fail'), spawn('Work'), yieldTurn());
  (await model.next('Fail')).fail(400);
  const work = await model.next('Work');
  await api.reaches(root.runId, { status: 'waiting' });
  await expect.poll(() => tasks(api, { status: 'failed' })).toEqual(['Fail']);
  return { ...root, work };
}

test('runs are listed by session, tree, status and agent, page by page, and a guest sees only its own', async () => {
  const { api, model, as } = await startWorld({ config: { agents: { entries: { main: {}, other: {} } } } });
  model.on('Quick', (call) => call.reply('Done'));
  const guest = await as('guest');
  const { sessionKey, runId } = await waitingTree(api, model);
  model.on(
    ({ said }) => said.at(-1).includes('Aside'),
    (call) => call.reply('Done'),
  );
  for (const message of ['Aside 1', 'Aside 2']) await api.ended((await api.send(sessionKey, message)).runId);
  const own = await guest.ended((await guest.start('Quick', { agentId: 'other' })).runId);

  expect(await tasks(api, { sessionKey })).toEqual(['Aside 2', 'Aside 1', 'Lead']);
  expect(await tasks(api, { treeId: runId })).toBeOneOf([
    ['Fail', 'Work', 'Lead'],
    ['Work', 'Fail', 'Lead'],
  ]);
  expect(await tasks(api, { status: 'running' })).toEqual(['Work']);
  expect(await tasks(api, { status: 'done', agentId: 'main' })).toEqual(['Aside 2', 'Aside 1']);
  expect(await tasks(api, { agentId: 'other' })).toEqual(['Quick']);
  for (const [who, query] of [
    [api, 'agentId=other'],
    [guest, 'kind=listed'],
  ])
    expect((await who.ok('GET', `/v1/sessions?${query}`)).sessions).toMatchObject([{ sessionKey: own.sessionKey }]);
  for (const filters of [{}, { sessionKey: own.sessionKey }, { treeId: own.runId }])
    expect(await tasks(guest, filters)).toEqual(['Quick']);
  for (const filters of [{ sessionKey }, { treeId: runId }, { status: 'failed' }])
    expect(await tasks(guest, filters)).toEqual([]);
});

test('a run shows its budget and what it waits for, and a late watcher learns when it waited', async () => {
  const { api, model } = await startWorld();
  const { sessionKey, runId, work } = await waitingTree(api, model);
  expect(await api.run(runId)).toMatchObject({ budget: { tokens: 1_000_000 }, wait: { until: 'all', results: 2 } });
  work.reply('Worked');
  (await model.next('Lead')).reply('Done');
  await api.ended(runId);

  const events = await api.events(sessionKey);
  const { phases } = await events.until((event) => event.runId === runId);
  events.close();

  expect(phases.map(({ status }) => status)).toEqual(['queued', 'running', 'waiting', 'queued', 'running']);
});

test('the fleet and its activity are for admins', async () => {
  const { api, model, as } = await startWorld();
  await waitingTree(api, model);

  const { members, depths, runs } = await api.ok('GET', '/v1/fleet');
  expect(members).toMatchObject([{ name: 'brood', services: { 'run-executor': expect.any(Number) } }]);
  expect(depths).toHaveProperty('run-executor');
  expect(runs).toEqual({ queued: 0, running: 1, waiting: 1, waitingFor: { results: 1 }, stuckDeliveries: 0 });
  const { buckets } = await api.ok('GET', '/v1/fleet/activity?minutes=60');
  const total = (field) => buckets.reduce((sum, bucket) => sum + bucket[field], 0);
  expect(['done', 'failed', 'timeout', 'cancelled'].map(total)).toEqual([0, 1, 0, 0]);
  expect(buckets.some(({ durationMs }) => durationMs)).toBe(true);

  const writer = await as('writer', { scopes: ['operator.write'] });
  for (const [method, path] of [
    ['GET', ''],
    ['GET', '/activity'],
    ['POST', '/board'],
  ])
    expect((await writer.request(method, `/v1/fleet${path}`)).status).toBe(403);
});

test('only its controller can retry a stuck delivery, and a repeat gets the first answer', async () => {
  const webhook = await flakyWebhook();
  const { api, model, redis, as } = await startWorld({ config: webhook.config });
  model.on('Triage', (call) => call.reply('Triaged'));
  const { runId } = await api.spawn('Triage', { deliverTo: { webhook: 'hook' } });
  await webhook.recover(redis);
  const retry = (who, headers) => who.request('POST', `/v1/runs/${runId}/delivery/retry`, undefined, headers);

  expect((await retry(await as('guest'))).status).toBe(404);
  expect((await retry(await as('writer', { scopes: ['operator.write'] }))).status).toBe(403);
  expect((await retry(api, { 'idempotency-key': 'k' })).status).toBe(202);
  await api.reaches(runId, { deliveryStatus: 'delivered' });
  expect((await retry(api, { 'idempotency-key': 'k' })).status).toBe(202);
  expect((await retry(api)).body.code).toBe('not_stuck');
});

test("Bull Board needs a live admin's cookie, which can change nothing and opens nothing else", async () => {
  const { api, as } = await startWorld();
  const admin = await as('ops', { scopes: ['operator.admin'] });
  const cookie = (await admin.request('POST', '/v1/fleet/board')).headers.get('set-cookie').split(';')[0];
  const status = async (path, cookie, method = 'GET') =>
    (await fetch(api.url + path, { method, headers: { cookie } })).status;

  expect(await status('/queues/api/queues', cookie)).toBe(200);
  expect(await status('/queues/api/queues', '')).toBe(401);
  expect(await status('/queues/api/queues', cookie.replace('.', '.9'))).toBe(401);
  expect(await status('/queues/api/queues/brood-spawn/pause', cookie, 'PUT')).toBe(403);
  expect(await status('/v1/runs', cookie)).toBe(401);
  await api.ok('DELETE', '/v1/tokens/ops');
  expect(await status('/queues/api/queues', cookie)).toBe(401);
});

test('the dashboard is served without a token and under a strict policy, unless it is turned off', async () => {
  const { api, inProcess } = await startWorld();
  const page = await fetch(api.url);
  expect(page.headers.get('content-security-policy')).toMatch(/^default-src 'none';script-src 'self';/);
  const script = /src="\.(\/assets\/[^"]+)"/.exec(await page.text())[1];
  expect((await fetch(api.url + script)).status).toBe(200);

  const off = await inProcess(['gateway'], { gateway: { controlUi: { enabled: false } } });
  for (const path of ['/', script]) expect((await off.api.request('GET', path)).status).toBe(404);
});

test('/openapi.json describes what the routes take and answer', async () => {
  const { api, model } = await startWorld();
  const { sessionKey, runId } = await waitingTree(api, model);
  await api.ok('POST', '/v1/tokens', { name: 'guest' });
  const { scheduleId } = await api.ok('POST', '/v1/schedules', { cron: '@yearly', spawn: { task: 'Rare' } });
  const { paths, components } = await api.ok('GET', '/openapi.json');
  const ajv = new Ajv2020({ strict: false, validateFormats: false });
  const faults = ({ content }, value) =>
    ajv.validate({ ...content['application/json'].schema, components }, value) ? [] : ajv.errors;

  const spawns = paths['/v1/spawns'].post;
  const body = { task: 'Triage', deliverTo: { queue: 'results' } };
  expect(faults(spawns.requestBody, body)).toEqual([]);
  expect(faults(spawns.requestBody, { task: 7 })).not.toEqual([]);
  expect(faults(spawns.responses[202], await api.ok('POST', '/v1/spawns', body))).toEqual([]);
  expect(faults(spawns.responses.default, (await api.request('POST', '/v1/spawns', {})).body)).toEqual([]);
  const described = Object.entries(paths).filter(
    // A diff needs a worktree, which this tree has none of.
    // Approvals are checked where they are asked.
    ([path, { get }]) =>
      !path.endsWith('/diff') &&
      !path.includes('/approvals/') &&
      get?.responses[200].content['application/json']?.schema.$ref,
  );
  expect(described.length).toBeGreaterThan(10);
  const { erasureId } = await api.ok('DELETE', '/v1/principals/nobody/data');
  for (const [path, { get }] of described) {
    const id = { schedules: scheduleId, erasures: erasureId }[path.split('/')[2]] ?? runId;
    const answer = await api.ok(
      'GET',
      path.replace('{id}', id).replace('{key}', sessionKey).replace('{name}', 'admin'),
    );
    expect(faults(get.responses[200], answer), path).toEqual([]);
  }
  const ids = Object.values(paths).flatMap((path) => Object.values(path).map(({ operationId }) => operationId));
  expect(new Set(ids).size).toBe(ids.length);
});
