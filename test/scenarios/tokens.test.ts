import { Brood } from '@brood/client';
import { expect, test } from 'vitest';
import { apiAt } from '../support/api.ts';
import { startWorld } from '../support/world.ts';

/** All that a token can hold open: an event stream, a wait for a run, an MCP wait and Bull Board. */
async function holdEverything(api, model) {
  const { sessionKey, runId } = await api.start('Work');
  const call = await model.next('Work');
  const events = await api.events(sessionKey);
  const waiting = api.request('GET', `/v1/runs/${runId}?wait=50`);
  const mcp = (name, args) =>
    fetch(`${api.url}/mcp`, {
      method: 'POST',
      headers: {
        authorization: `Bearer ${api.token}`,
        'content-type': 'application/json',
        accept: 'application/json, text/event-stream',
      },
      body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name, arguments: args } }),
    }).then((response) => response.text());
  const [, childId] = /runId\\":\\"([\w-]+)/.exec(await mcp('sessions_spawn', { task: 'Child' }));
  const mcpWait = mcp('subagents', { action: 'wait', runIds: [childId], timeoutSeconds: 50 }).catch(() => 'cut');
  const board = await openBoard(api);
  expect(await board.status()).toBe(200);
  async function expectLost() {
    await expect(events.until(() => false)).rejects.toThrow();
    expect(await waiting).toMatchObject({ status: 401, body: { code: 'unauthorized' } });
    expect(await mcpWait).toMatch(/^cut$|unauthorized/);
    expect(await board.status()).toBe(401);
  }
  return { runId, call, expectLost };
}

async function openBoard(api) {
  const cookie = (await api.request('POST', '/v1/fleet/board')).headers.get('set-cookie').split(';')[0];
  const send = async (path, method) =>
    (await fetch(`${api.url}/queues${path}`, { method, headers: { cookie } })).status;
  return { status: () => send('/api/queues', 'GET'), signOut: () => send('/access', 'DELETE') };
}

test('a token that expires, is replaced or is revoked loses all that it holds open, on any gateway', async () => {
  const { api, model, inProcess } = await startWorld();
  const { url } = await inProcess(['gateway']);
  const rotate = async (body) => apiAt(url, (await api.ok('POST', '/v1/tokens/ops/rotate', body)).token);
  const first = apiAt(url, (await api.ok('POST', '/v1/tokens', { name: 'ops', scopes: ['operator.admin'] })).token);

  const expiring = await holdEverything(first, model);
  await api.ok('PATCH', '/v1/principals/ops', { expiresAt: Date.now() + 100 });
  await expiring.expectLost();
  expect((await first.request('GET', '/v1/me')).body.error).toContain('expired at');

  // Its work has gone on, and an expired token can be rotated without coming back to life.
  const second = await rotate({ expiresAt: null });
  expiring.call.reply('Done');
  expect(await second.ended(expiring.runId)).toMatchObject({ status: 'done' });
  expect((await first.request('GET', '/v1/me')).status).toBe(401);

  const overlapping = await holdEverything(second, model);
  const third = await rotate();
  for (const both of [second, third]) expect(await both.ok('GET', '/v1/me')).toMatchObject({ id: 'ops' });
  const fourth = await rotate({ overlapSeconds: 0 });
  await overlapping.expectLost();
  expect((await third.request('GET', '/v1/me')).body.error).toContain('replaced');
  expect(await fourth.run(overlapping.runId)).toMatchObject({ status: 'running' });

  const revoked = await holdEverything(fourth, model);
  await api.ok('DELETE', '/v1/tokens/ops');
  await revoked.expectLost();
  expect((await api.request('POST', '/v1/tokens/ops/rotate')).body.code).toBe('revoked');
});

test('a rotation keeps the lifetime and takes effect once, and signing out ends only that cookie', async () => {
  const { api, as } = await startWorld();
  const acme = await as('acme', { expiresAt: Date.now() + 86_400_000 });
  const rotate = (body) => api.request('POST', '/v1/tokens/acme/rotate', body, { 'idempotency-key': 'monthly' });

  const { body } = await rotate({ overlapSeconds: 60 });
  expect((body.expiresAt - body.rotatedAt) / 86_400_000).toBeCloseTo(1);
  expect(body.retiring).toEqual([{ generation: 0, expiresAt: body.rotatedAt + 60_000 }]);
  expect((await rotate({ overlapSeconds: 60 })).body).toEqual(body);
  expect((await rotate({ overlapSeconds: 5 })).status).toBe(409);
  expect((await acme.request('POST', '/v1/tokens/acme/rotate')).status).toBe(403);
  expect((await api.request('POST', '/v1/tokens/nobody/rotate')).status).toBe(404);
  const late = await api.request('POST', '/v1/tokens', { name: 'late', expiresAt: '2020-01-01T00:00:00Z' });
  expect(late.body.error).toContain('has passed already');

  const [here, elsewhere] = [await openBoard(api), await openBoard(api)];
  expect(await here.signOut()).toBe(204);
  expect([await here.status(), await elsewhere.status()]).toEqual([401, 200]);
});

test("admin actions are recorded without secrets or users' text, and everyday work is not", async () => {
  const { api, as, model } = await startWorld();
  model.on('Private', (call) => call.reply('Private answer'));
  const ops = await as('ops', { scopes: ['operator.admin'] });
  const acme = await as('acme');
  const { sessionKey, runId } = await acme.start('Private question');
  await acme.ended(runId);
  await ops.send((await ops.start('Private')).sessionKey, 'Private');
  await acme.request('DELETE', '/v1/tokens/ops');

  const sent = await ops.send(sessionKey, 'Private message');
  await ops.ended(sent.runId);
  await ops.ok('PATCH', '/v1/principals/acme', { budget: { usd: 5, per: 'day' } });
  const { token } = await ops.ok('POST', '/v1/tokens/acme/rotate');
  await ops.request('DELETE', `/v1/tokens/${token}`);
  await ops.ok('DELETE', `/v1/sessions/${encodeURIComponent(sessionKey)}`);

  const entries = await Array.fromAsync(new Brood({ url: api.url, token: api.token }).audit());
  expect(entries.toReversed()).toMatchObject([
    { actor: 'admin', action: 'POST /v1/tokens', target: { name: 'ops' }, settings: { scopes: ['operator.admin'] } },
    { actor: 'admin', action: 'POST /v1/tokens', target: { name: 'acme' }, outcome: 'ok' },
    { actor: 'ops', action: 'POST /v1/sessions/:key/messages', target: { key: sessionKey }, owner: 'acme' },
    { action: 'PATCH /v1/principals/:name', settings: { budget: { usd: 5, per: 'day' } } },
    { action: 'POST /v1/tokens/:name/rotate', target: { name: 'acme' }, outcome: 'ok' },
    { action: 'DELETE /v1/tokens/:name', target: { name: '[token]' }, outcome: 'not_found' },
    { action: 'DELETE /v1/sessions/:key', owner: 'acme', outcome: 'ok' },
  ]);
  expect(JSON.stringify(entries)).not.toMatch(/Private|brood_/);
  const page = await api.ok('GET', '/v1/audit?actor=ops&limit=3');
  const rest = await api.ok('GET', `/v1/audit?actor=ops&cursor=${page.nextCursor}`);
  expect([...page.entries, ...rest.entries]).toEqual(entries.slice(0, 5));
  expect((await api.ok('GET', `/v1/audit?since=${entries[0].at + 1}`)).entries).toEqual([]);
  expect((await acme.request('GET', '/v1/audit')).status).toBe(403);
});
