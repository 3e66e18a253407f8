import { once } from 'node:events';
import { request } from 'node:http';
import { SESSION_TOOL_NAMES } from '@brood/shared';
import { describe, expect, test } from 'vitest';
import { ROUTES } from '../../services/gateway/src/routes/index.ts';
import { apiAt } from '../support/api.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { startWorld } from '../support/world.ts';

const PRIVATE = 'confidential';
const OPERATOR = { scopes: ['operator.write'] };

/** An operator's tree at work, whose every text is marked, and a guest. Nothing but the guest's scope hides the tree. */
async function withOthersWork() {
  const channels = { chat: { deliverTo: { queue: 'chat' } } };
  const world = await startWorld({
    config: { channels, tools: { profile: 'full' }, agents: { defaults: { sandbox: { mode: 'off' } } } },
  });
  const [owner, guest] = [await world.as(PRIVATE, OPERATOR), await world.as('guest')];
  const root = await owner.start(`${PRIVATE} lead`, { label: PRIVATE, group: PRIVATE });
  (await world.model.next('lead')).reply(spawn(`${PRIVATE} help`, { label: PRIVATE, taskName: 'help' }), yieldTurn());
  const helping = await world.model.next('help');
  const [child] = (await owner.ok('GET', '/v1/runs')).runs;
  const ids = [root.sessionKey, root.runId, child.sessionKey, child.runId];

  async function expectUntouched() {
    helping.reply('Helped');
    (await world.model.next('lead')).reply('Led');
    expect(await owner.ended(root.runId)).toMatchObject({ status: 'done', result: 'Led' });
    expect(await owner.ok('GET', `/v1/sessions/${root.sessionKey}`)).toMatchObject({ label: PRIVATE });
    expect(JSON.stringify(world.model.calls(PRIVATE).map(({ body }) => body))).not.toContain('from the guest');
  }
  return { ...world, guest, root, child, ids, expectUntouched };
}

describe("a guest is refused another principal's work", () => {
  test('on every route, the event stream included', async () => {
    const { guest, root, ids, expectUntouched } = await withOthersWork();
    const message = 'from the guest';
    // A route that gets past its checks on the body only with one must be given one here.
    const bodies = {
      '/v1/spawns': { task: message, requesterSessionKey: root.sessionKey },
      '/v1/sessions/:key': { label: message },
      '/v1/sessions/:key/messages': { message },
      '/v1/channels/:id/messages': { message, sender: 'sam' },
      '/v1/approvals/:id': { decision: 'allow' },
      '/v1/tools/:name': { sessionKey: root.sessionKey },
      '/v1/tokens': { name: 'another', scopes: ['operator.admin'] },
    };

    for (const { method, path } of ROUTES) {
      const verb = method.toUpperCase();
      const body = verb === 'GET' ? undefined : (bodies[path] ?? {});
      const isAimed = path.includes(':') || path in bodies;
      for (const id of path.includes(':') ? [...ids, PRIVATE, 'chat', 'sessions_list'] : ['']) {
        const url = guest.url + path.replaceAll(/:\w+/g, encodeURIComponent(id));
        const send = (headers) => fetch(url, { method: verb, headers, body: JSON.stringify(body) });
        const response = await send({ authorization: `Bearer ${guest.token}` });

        if (isAimed) expect([403, 404], `${verb} ${url}`).toContain(response.status);
        const text = await response.text();
        for (const secret of [PRIVATE, ...ids].filter((one) => one !== id)) expect(text, url).not.toContain(secret);
        expect((await send({})).status, `${verb} ${url} without a token`).toBe(401);
      }
    }
    await expectUntouched();
  });

  test('by every session tool, whether it acts as that session or as its own', async () => {
    const { guest, model, root, child, ids, expectUntouched } = await withOthersWork();
    const message = 'from the guest';
    for (const name of SESSION_TOOL_NAMES) {
      expect(await guest.tool(root.sessionKey, name, {}), name).toMatchObject({ code: 'not_found' });
    }
    const refused = { code: 'not_found' };
    const calls = [
      ...[root.sessionKey, child.sessionKey, child.runId].flatMap((sessionKey) => [
        ['sessions_history', { sessionKey }, refused],
        ['sessions_send', { sessionKey, message }, refused],
        ['sessions_send', { sessionKey, message, mode: 'notify' }, refused],
      ]),
      ['sessions_send', { label: PRIVATE, message }, refused],
      ['sessions_send', { agentId: 'main', message }, refused],
      ['subagents', { action: 'cancel', runId: child.runId }, refused],
      ['subagents', { action: 'result', runId: child.runId }, refused],
      ['subagents', { action: 'wait', runIds: [child.runId] }, { reason: 'unavailable', tasks: [] }],
      ['subagents', {}, { tasks: [] }],
      ['agents_wait', { ids: [child.runId] }, { completed: [], pending: [] }],
      ['sessions_list', {}, { sessions: [{ sessionKey: expect.not.toBeOneOf(ids) }] }],
      ['sessions_spawn', { task: message, user: PRIVATE }, { code: 'user_required' }],
    ];
    const expected = calls.map(([, , answer]) => answer);

    const { sessionKey } = await guest.start('Look around');
    (await model.next('Look')).reply(...calls.map(([name, args]) => tool(name, args)));
    expect((await model.next('Look')).toolResults).toMatchObject(expected);
    expect(await Promise.all(calls.map(([name, args]) => guest.tool(sessionKey, name, args)))).toMatchObject(expected);
    await expectUntouched();
  });

  /** The guest shares the workspace. In the session of one that has its own, an admin's spawn would be the guest's. */
  async function withAdminsChild() {
    const world = await startWorld();
    const guest = await world.as('guest', { workspace: 'shared' });
    const { sessionKey } = await guest.ok('POST', '/v1/sessions', {});
    const events = await guest.events(sessionKey);
    const { runId } = await world.api.spawn(PRIVATE, { requesterSessionKey: sessionKey, label: PRIVATE });
    return { ...world, guest, sessionKey, events, runId };
  }

  test('even when it runs below its own session', async () => {
    const { api, model, guest, sessionKey, events, runId } = await withAdminsChild();
    const watched = await api.events(sessionKey);
    (await model.next(PRIVATE)).stream(PRIVATE);
    await watched.until(({ type }) => type === 'delta');
    const own = await guest.spawn('Mine', { requesterSessionKey: sessionKey });

    await events.until((event) => event.runId === own.runId);
    expect(JSON.stringify(events.seen)).not.toContain(runId);
    expect((await guest.tool(sessionKey, 'subagents', {})).tasks).toMatchObject([{ runId: own.runId }]);
    expect(await guest.tool(sessionKey, 'subagents', { action: 'cancel', runId })).toMatchObject({ code: 'not_found' });
    expect(JSON.stringify(await guest.tool(sessionKey, 'sessions_list', {}))).not.toContain(PRIVATE);
  });

  test("also by a yield, which lists its session's outstanding results", async () => {
    const { guest, sessionKey } = await withAdminsChild();
    expect(JSON.stringify(await guest.tool(sessionKey, 'sessions_yield', {}))).not.toContain(PRIVATE);
  });
});

describe('scopes', () => {
  test('a guest starts hidden children of its own and gets private completions, but nothing visible', async () => {
    const { as, model } = await startWorld();
    const guest = await as('guest');
    const { runId } = await guest.start('Lead');
    (await model.next('Lead')).reply(spawn('Show', { visible: true }), spawn('Help', { completionTarget: 'parent' }));

    const next = await model.next('Lead');
    expect(next.toolResults).toMatchObject([{ code: 'scope_required' }, { status: 'accepted' }]);
    next.reply(yieldTurn());
    model.on('Lead', (call) => call.reply(call.results[0].result));
    (await model.next('Help')).reply('Helped');
    expect(await guest.ended(runId)).toMatchObject({ result: 'Helped' });
  });

  test('reading is not enough to write, nor writing to control or to act as a session', async () => {
    const { api, as } = await startWorld();
    const { sessionKey, runId } = await api.start('Work');
    const statuses = async (scope) => {
      const { request } = await as(scope.replaceAll('.', '-'), { scopes: [scope] });
      const answers = [
        await request('GET', `/v1/runs/${runId}`),
        await request('POST', '/v1/spawns', { task: 'Mine' }),
        await request('POST', `/v1/sessions/${sessionKey}/messages`, { message: 'Hello' }),
        await request('POST', `/v1/runs/${runId}/cancel`),
        await request('POST', '/v1/tools/sessions_list', { sessionKey }),
        await request('GET', '/v1/tokens'),
      ];
      return answers.map(({ status }) => status);
    };

    expect(await statuses('operator.sessions.read')).toEqual([404, 403, 403, 404, 404, 403]);
    expect(await statuses('operator.read')).toEqual([200, 403, 403, 403, 403, 403]);
    expect(await statuses('operator.write')).toEqual([200, 202, 202, 403, 403, 403]);
  });

  test("a role's models bind every descendant, also once its parent has finished", async () => {
    const roles = { thrifty: { ...OPERATOR, models: ['local/scripted'] } };
    const { as, model } = await startWorld({ config: { principals: { roles } } });
    const thrifty = await as('thrifty', { role: 'thrifty' });
    const refused = await thrifty.request('POST', '/v1/sessions', { model: 'local/other' });
    expect(refused).toMatchObject({ status: 403, body: { code: 'model_not_allowed' } });

    const { runId } = await thrifty.start('Lead');
    (await model.next('Lead')).reply(spawn('Help', { expectsCompletionMessage: false }));
    (await model.next('Lead')).reply('Led');
    await thrifty.ended(runId);
    (await model.next('Help')).reply(spawn('Deeper', { model: 'local/other' }));

    expect((await model.next('Deeper')).body.model).toBe('scripted');
  });
});

describe('tokens', () => {
  test('are shown once and stored only as hashes, and a name is never used twice', async () => {
    const { api, redis } = await startWorld();
    const create = (name, headers) => api.request('POST', '/v1/tokens', { name }, headers);
    const { token } = (await create('ann', { 'idempotency-key': 'k' })).body;

    expect((await create('ann', { 'idempotency-key': 'k' })).body.token).toBe(token);
    const hashes = await Promise.all((await redis.keys('*')).map((key) => redis.hgetall(key).catch(() => key)));
    expect(JSON.stringify(hashes)).toContain('"ann"');
    expect(JSON.stringify([hashes, await api.ok('GET', '/v1/tokens')])).not.toContain(token);
    expect((await apiAt(api.url, `${token}x`).request('GET', '/v1/runs')).status).toBe(401);
    await api.ok('DELETE', '/v1/tokens/ann');
    for (const name of ['ann', 'admin', 'queue']) expect((await create(name)).status).toBe(409);
  });

  test("revoking one stops its principal's runs at every depth, and nobody else's", async () => {
    const { api, as, model } = await startWorld({
      config: { agents: { defaults: { subagents: { maxConcurrent: 1 } } } },
    });
    const guest = await as('guest');
    const bystander = await api.spawn('Stand by');
    await guest.start('Lead');
    (await model.next('Lead')).reply(spawn('Help'), spawn('Queue'), yieldTurn());
    const helping = await model.next('Help');
    const { runs } = await guest.ok('GET', '/v1/runs');

    await api.ok('DELETE', '/v1/tokens/guest');

    await helping.aborted;
    expect(await Promise.all(runs.map(({ runId }) => api.ended(runId)))).toMatchObject(
      Array(3).fill({ status: 'cancelled' }),
    );
    expect(model.calls('Queue')).toEqual([]);
    expect((await guest.request('GET', '/v1/runs')).status).toBe(401);
    (await model.next('Stand by')).reply('Done');
    expect(await api.ended(bystander.runId)).toMatchObject({ status: 'done' });
  });

  test('a request that was open when its token was revoked is refused', async () => {
    const { api, as, model } = await startWorld();
    const ann = await as('ann', { scopes: ['operator.admin'] });
    const { runId } = await api.spawn('Work');
    const { sessionKey } = await api.ok('POST', '/v1/sessions', {});
    const child = await api.tool(sessionKey, 'sessions_spawn', { task: 'Help' });
    const admitted = async () => (await api.metrics()).brood_http_requests_total;
    const before = await admitted();
    const waiting = ann.request('GET', `/v1/runs/${runId}?wait=50`);
    const calling = ann.tool(sessionKey, 'agents_wait', { ids: [child.runId], timeoutSeconds: 50 });
    const slow = request(`${api.url}/v1/tokens`, { method: 'POST', headers: { authorization: `Bearer ${ann.token}` } });
    slow.write('{"name":');
    await expect.poll(admitted).toBe(before + 3);

    await api.ok('DELETE', '/v1/tokens/ann');
    for (const task of ['Work', 'Help']) (await model.next(task)).reply('Not for Ann');

    expect(await waiting).toMatchObject({ status: 401, body: { code: 'unauthorized' } });
    expect(await calling).toMatchObject({ code: 'unauthorized' });
    expect((await once(slow.end('"again"}'), 'response'))[0].resume().statusCode).toBe(401);
  });

  test('when several have steered a turn, a child acts for the one that user names, and stops with that one', async () => {
    const { api, as, model } = await startWorld();
    const [ann, bob] = [await as('ann', OPERATOR), await as('bob', OPERATOR)];
    const { sessionKey, runId } = await ann.start('Lead');
    const first = await model.next('Lead');
    await bob.send(sessionKey, 'Me too');
    first.reply(tool('ls'));
    (await model.next('Lead')).reply(spawn('Help'), spawn('Help', { user: 'admin' }), spawn('Help', { user: 'bob' }));

    const next = await model.next('Lead');
    expect(next.toolResults).toMatchObject([{ code: 'user_required' }, { code: 'user_required' }, { mode: 'run' }]);
    await api.ok('DELETE', '/v1/tokens/bob');
    expect(await api.ended(next.toolResults[2].runId)).toMatchObject({ code: 'revoked' });
    next.reply(spawn('Help', { user: 'bob' }));
    expect((await model.next('Lead')).toolResults).toMatchObject([{ code: 'revoked' }]);
    expect(await api.run(runId)).toMatchObject({ status: 'running' });
  });
});
